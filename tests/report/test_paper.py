"""Studies, and the tables and references that go into a paper."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import recarena
from builtin_models import ADAPTERS
from recarena.report.figures import MODEL_FIGURES, render_charts
from recarena.report.figures.grids import plot_grids
from recarena.report.mean_ranks import MeanRanks
from recarena.report.paper.references import find_bundled_entries
from recarena.report.paper.tables import build_results_table
from recarena.report.sections.overview import build_overview_sections
from recarena.report.view import LeaderboardView
from recarena.report.write import write_report
from recarena.results.study import StoredStudy
from report.synthetic import build_full_results, build_results, build_row
from support import generate_ratings


def build_views(tmp_path, *leaderboards):
    """Build a view for each of `leaderboards`, which map models to scores, on its own data."""
    views = []
    for n, scores in enumerate(leaderboards):
        models = [
            build_row(name, scores[name]) for name in sorted(scores, key=scores.get, reverse=True)
        ]
        results = build_results(tmp_path, models, name=f"set-{n}", text=f"set-{n}")
        views.append(LeaderboardView.from_results(results))
    return views


def compile_article(directory, *inputs):
    """Compile an article that inputs `inputs`. Return the log and the font sizes of its scores."""
    if not all(map(shutil.which, ("pdflatex", "bibtex", "pdftohtml"))):
        pytest.skip("LaTeX and Poppler are not installed")
    body = "".join(rf"\input{{{name}}}" for name in inputs)
    (directory / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}"
        r"\bibliographystyle{plain}\nocite{*}\bibliography{references}\end{document}"
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        process = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace"
        )
        assert process.returncode == 0, process.stdout
    command = ["pdftohtml", "-xml", "-stdout", "-zoom", "1", directory / "paper.pdf"]
    xml = subprocess.check_output(command, text=True)
    sizes = dict(re.findall(r'fontspec id="(\d+)" size="(\d+)"', xml))
    used_fonts = re.findall(r'font="(\d+)">[^<]*\b\d\.\d{4}\b', xml)
    return process.stdout, {int(sizes[font]) for font in used_fonts}


def format_cell(cell):
    """Return the cell's text and superscript, then B if it is bold and U if it is underlined."""
    style = ("B" if cell.bold else "") + ("U" if cell.underlined else "")
    return cell.text + cell.superscript + style


def test_results_table_marks_cells(tmp_path):
    views = build_views(
        tmp_path, {"mine": 0.3, "a": 0.25, "b": 0.1}, {"a": 0.4, "b": 0.205, "mine": 0.2}
    )
    table = build_results_table(views, "mine")
    formatted_rows = [[format_cell(cell) for cell in row.cells] for row in table.rows]
    assert formatted_rows == [
        ["a", "0.2500*U", "0.4000\N{DAGGER}B", "1.50B"],
        ["b", "0.1000*", "0.2050U", "2.50"],
        ["mine", "0.3000B", "0.2000", "2.00U"],
        ["Improvement", "+20.0%*", "\N{MINUS SIGN}50.0%*", ""],
    ]


def test_mean_ranks_exclude_model_with_missing_results(tmp_path):
    views = build_views(tmp_path, {"once": 0.9, "a": 0.3, "b": 0.2}, {"a": 0.3, "b": 0.3})
    (table,) = build_overview_sections(dict(zip("xy", views, strict=True)))[0].blocks
    assert [(row.cells[0].text, row.cells[-1].text) for row in table.rows] == [
        ("a", "1.25"),
        ("b", "1.75"),
        ("once", "\N{EN DASH}"),
    ]


@pytest.fixture(scope="module")
def study_scores():
    """The scores of four models on eight data sets."""
    return np.random.default_rng(0).random((8, 4)) + np.arange(4) / 2


@pytest.fixture(scope="module")
def study_views(study_scores, tmp_path_factory):
    leaderboards = (dict(zip("abcd", row, strict=True)) for row in study_scores)
    return build_views(tmp_path_factory.mktemp("study"), *leaderboards)


def test_friedman_p_value_matches_formula(study_scores, study_views):
    means = (4 - study_scores.argsort().argsort()).mean(axis=0)
    expected = chi2.sf(12 * 8 / 20 * (means @ means - 25), 3)
    assert MeanRanks.from_views(study_views).p_value == pytest.approx(expected)


def test_critical_difference_matches_formula(study_views):
    ranks = MeanRanks.from_views(study_views)
    assert ranks.critical_difference == pytest.approx(2.569 * (20 / 48) ** 0.5, abs=1e-3)


def test_friedman_test_requires_five_distinct_datasets(study_views):
    assert MeanRanks.from_views(study_views[:4]).p_value is None
    assert MeanRanks.from_views([study_views[0]] * 8).p_value is None


def test_rank_groups_split_only_if_significant():
    ranks = MeanRanks(pd.Series([1, 1.5, 2.2, 4]), p_value=0.01, critical_difference=1)
    assert ranks.groups == [(0, 1), (1, 2)]
    assert replace(ranks, p_value=0.2).groups == [(0, 3)]


@pytest.mark.slow
def test_study_report_shows_critical_difference(study_views, tmp_path):
    study = StoredStudy(
        tmp_path, "study", {view.manifest.name: view.results for view in study_views}
    )
    assert "critical difference is 1.66" in write_report(study, tmp_path / "report").read_text()
    assert (tmp_path / "report/figures/critical-difference.pdf").exists()


def test_grid_figure_plots_numeric_parameter(tmp_path):
    names = [f"m[k={k},kind={kind}]" for kind in "ab" for k in (1, 10, 100)]
    (view,) = build_views(tmp_path, {name: 0.5 - n / 20 for n, name in enumerate(names)})
    (figure,) = render_charts(plot_grids(view))
    assert figure.name == "grid-1"
    assert all(text in figure.svg for text in (b"m, kind=b", b">100<"))
    assert plot_grids in MODEL_FIGURES


def test_cited_models_have_bibtex_entries():
    cited_models = [name for name, adapter in ADAPTERS.items() if adapter.citation]
    assert [name for name in cited_models if not find_bundled_entries(name)] == []


@pytest.mark.slow
def test_study_latex_compiles(project):
    for seed in (1, 2):
        generate_ratings(seed=seed).to_csv(f"more{seed}.csv", index=False)
    datasets = ["ratings.csv", "more1.csv", {"dataset": "more2.csv", "split": "leave_one_out"}]
    models = ["native.popular", "native.rp3beta", "native.bias"]
    file = project.write_experiment(dataset=None, datasets=datasets, models=models)
    assert "best mean rank" in " ".join(project.run_cli("run", file).stdout.split())
    study = recarena.Study.read("results/trial")
    assert study.scores.columns.tolist() == ["ratings", "more1", "more2"]
    assert study.results["more2"].manifest.experiment["split"] == {"method": "leave_one_out"}
    assert project.run_cli("verify", "results/trial").stdout.count("identical") == 9
    assert "is a study" in project.run_cli("export", "results/trial", "--to", "x", status=2).stderr
    assert (
        "did you mean"
        in project.run_cli("report", "results/trial", "--versus", "rp3beta", status=2).stderr
    )
    project.run_cli("report", "results/trial", "--versus", "native.rp3beta")
    project.run_cli(
        "run", project.write_experiment(dataset=None, datasets=datasets[::-1], models=models)
    )
    directory = Path("reports/trial")
    assert "Improvement" in (directory / "leaderboard.tex").read_text()
    assert 'href="../index.html"' in (directory / "more1/index.html").read_text()
    log, sizes = compile_article(directory, "method", "leaderboard", "costs")
    assert (re.findall("Overfull|undefined|too large", log), sizes) == ([], {8})


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
def test_large_table_compiles_without_overflow(tmp_path):
    results = build_full_results(
        tmp_path / "results", model_count=70, text="a_long.name[factors=128,x=y]" * 2
    )
    directory = write_report(results, tmp_path / "report").parent
    shutil.copy(Path(recarena.__file__).parent / "report/paper/references.bib", directory)
    log, sizes = compile_article(directory, "leaderboard")
    assert (re.findall(r"Overfull.*alignment|too large", log), sizes) == ([], {8})
    assert "Warning" not in (directory / "paper.blg").read_text()


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        (["ratings.csv", "ratings.csv"], "two entries are named 'ratings'"),
        ([{"split": "kfold"}], "each entry is a data set"),
        ([{"dataset": "ratings.csv", "splt": "kfold"}], r"\(ratings\), line \d+: unknown key"),
        ([], "should list 1 to"),
    ],
)
def test_invalid_study_is_rejected(project, datasets, message):
    with pytest.raises(recarena.InputError, match=message):
        project.run(datasets=datasets)
