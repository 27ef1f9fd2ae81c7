import json
import shutil
import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

from recarena.errors import InputError
from recarena.report.write import refresh_report, write_overview, write_report
from recarena.results.store import StoredResults
from report.synthetic import build_full_results, build_results, build_row
from support import CLI_COMMAND

EXPECTED_FIGURES = [
    "ranking",
    "time",
    "significance",
    "tuning",
    "search",
    "curves",
    "slices-1",
    "coverage",
    "overlap",
]


def read_files(directory):
    return {
        str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()
    }


def parse_page(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def read_cells(table):
    return [[td.get_text(" ") for td in tr("td")] for tr in table.tbody("tr")]


@pytest.fixture
def small_results(tmp_path):
    return build_results(tmp_path / "results", [build_row("a", 0.3), build_row("b")])


def test_figures_appear_in_all_outputs(special_text_report):
    names = [figure["id"] for figure in parse_page(special_text_report / "index.html")("figure")]
    assert names == [*EXPECTED_FIGURES, "libraries-ndcg", "table-1", "distributions"]
    files = {path.name for path in (special_text_report / "figures").iterdir()}
    assert files == {f"{name}.{suffix}" for name in names for suffix in ("pdf", "svg")}
    readme = (special_text_report / "README.md").read_text("utf-8")
    assert all(f"(figures/{name}.svg)" in readme for name in names)


@pytest.mark.slow
def test_report_bytes_are_reproducible(special_text_results, special_text_report, tmp_path):
    """Render in another process and directory, with a user's matplotlibrc."""
    moved = shutil.copytree(special_text_results.folder, tmp_path / "results/moved")
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    process = subprocess.run(
        [*CLI_COMMAND, "report", moved], cwd=tmp_path, capture_output=True, check=True
    )
    assert process.stderr == b""
    assert read_files(tmp_path / "reports/moved") == read_files(special_text_report)


@pytest.mark.slow
def test_report_of_thirty_models_is_under_two_megabytes(tmp_path):
    index = write_report(
        build_full_results(tmp_path / "results", 30, "a_long_name[factors=64,epochs=20]"),
        tmp_path / "report",
    )
    assert index.stat().st_size < 2_000_000
    assert b"/Type3" not in (index.parent / "figures/ranking.pdf").read_bytes()


@pytest.mark.usefixtures("skip_figures")
def test_report_matches_measured_results(project):
    results = project.run(metrics=["ndcg@10", "rmse"], split={"method": "kfold", "folds": 2})
    page = parse_page(write_report(results, project.directory / "report"))
    for cells, (_, row) in zip(read_cells(page.table), results.leaderboard.iterrows(), strict=True):
        value, low, high = (f"{row['ndcg@10' + suffix]:.4f}" for suffix in ("", "_low", "_high"))
        assert cells[1].startswith(row["model"])
        assert cells[2] == f"{value} {low}\N{EN DASH}{high}"
    method = page.find(id="method").p.text
    assert "2-fold cross-validation" in method
    assert "No model was tuned" in method
    assert "hold for these fits" in method


@pytest.mark.usefixtures("skip_figures")
def test_leaderboard_bolds_models_tied_with_best(tmp_path):
    models = [build_row("a", 0.8), build_row("b", 0.805), build_row("c", 0.9)]
    page = parse_page(
        write_report(build_results(tmp_path / "r", models, "rmse"), tmp_path / "report")
    )
    assert [b.text for b in page.table("b")] == ["0.8000", "0.8050"]
    assert [row[0] for row in read_cells(page.table)] == ["1=", "2=", "3"]


@pytest.fixture(scope="module")
def failed_page(tmp_path_factory):
    """The report of results whose only model failed."""
    directory = tmp_path_factory.mktemp("failed")
    models = [build_row("a", status="out_of_memory", reason="9 GB")]
    results = build_results(directory / "results", models)
    return parse_page(write_report(results, directory / "report"))


def test_leaderboard_shows_failure_reason(failed_page):
    assert read_cells(failed_page.table)[0][-1] == "Out of memory: 9 GB"


def test_report_omits_empty_sections(failed_page):
    headings = [heading.text for heading in failed_page("h2")]
    assert headings == ["Leaderboard", "Data", "Method", "LaTeX"]


@pytest.mark.slow
def test_report_renders_all_zero_values(tmp_path):
    models = [build_row(name, 0.0, fit_seconds=0.0) for name in "abc"]
    page = parse_page(write_report(build_results(tmp_path / "r", models), tmp_path / "report"))
    assert "no winner" in page.find(class_="verdict").text
    assert page.find(id="time")


@pytest.mark.slow
def test_rewrite_deletes_only_unmodified_stale_figures(tmp_path, small_results):
    directory = tmp_path / "report"
    write_report(
        build_results(tmp_path / "more", [build_row("a", 0.3), build_row("b", 0.2)]), directory
    )
    (directory / "figures/mine.pdf").write_text("mine")
    (directory / "figures/time.svg").write_text("edited")
    write_report(small_results, directory)
    remaining_names = {path.name for path in (directory / "figures").iterdir()}
    assert remaining_names == {"distributions.pdf", "distributions.svg", "mine.pdf", "time.svg"}


@pytest.mark.usefixtures("skip_figures")
def test_build_record_cannot_delete_files_outside_report(tmp_path, small_results):
    directory = write_report(small_results, tmp_path / "report").parent
    record = json.loads((directory / ".receipt.json").read_text())
    (tmp_path / "copy.md").write_bytes((directory / "README.md").read_bytes())
    record["files"]["../copy.md"] = record["files"]["README.md"]
    (directory / ".receipt.json").write_text(json.dumps(record))
    write_report(small_results, directory)
    assert (tmp_path / "copy.md").exists()


def test_foreign_readme_is_not_overwritten(tmp_path, small_results):
    (tmp_path / "README.md").write_text("My notes")
    with pytest.raises(InputError, match=r"README\.md was not written by recarena"):
        write_overview([small_results], tmp_path)
    assert (tmp_path / "README.md").read_text() == "My notes"


@pytest.mark.slow
def test_up_to_date_refresh_imports_no_heavy_library(special_text_results, special_text_report):
    script = """if True:
        import pathlib, sys
        from recarena.report.write import StoredResults, refresh_report
        from recarena.report.sections.verdict import build_verdict
        results = StoredResults.read(sys.argv[1])
        refresh_report(results, pathlib.Path(sys.argv[2])), build_verdict(results)
        print({"matplotlib", "jinja2", "recarena.experiment.run"} & sys.modules.keys())
    """
    command = [sys.executable, "-c", script, special_text_results.folder, special_text_report]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_refresh_restores_deleted_file(tmp_path, small_results):
    index = refresh_report(small_results, tmp_path / "report")
    original_files = read_files(index.parent)
    (index.parent / "figures/distributions.pdf").unlink()
    assert read_files(refresh_report(small_results, index.parent).parent) == original_files


@pytest.mark.usefixtures("skip_figures")
def test_refresh_rewrites_report_of_changed_results(tmp_path, small_results):
    index = refresh_report(small_results, tmp_path / "report")
    refresh_report(
        build_results(tmp_path / "results", [build_row("a", 0.7), build_row("b")]), index.parent
    )
    assert "0.7000" in index.read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("manifest.json", '"min_user": 1', '"min_user": []'),
        ("manifest.json", '"rank_by": "ndcg@10"', '"rank_by": "rmse"'),
        ("leaderboard.csv", "\nb,", "\na,"),
        ("fits.csv", "{", "[{"),
    ],
)
@pytest.mark.usefixtures("skip_figures")
def test_damaged_results_raise_input_error(tmp_path, small_results, file, old, new):
    (small_results.folder / file).write_text(
        (small_results.folder / file).read_text().replace(old, new)
    )
    with pytest.raises(InputError, match="is damaged"):
        write_report(StoredResults.read(small_results.folder), tmp_path / "report")


def test_overview_ranks_each_experiment(tmp_path):
    first = [build_row("a", 0.3), build_row("b", 0.2), build_row("c", 0.1)]
    second = [build_row("b", 0.5), build_row("c", 0.495), build_row("a")]
    experiments = [
        build_results(tmp_path, first, name="one"),
        build_results(tmp_path, second, name="two (2)"),
    ]
    page = parse_page(write_overview(experiments, tmp_path / "reports"))
    assert read_cells(page.find(id="ranks").table) == [
        ["b", "2 0.2000", "1= 0.5000", "1.00"],  # among the models that ran on both
        ["c", "3 0.1000", "2= 0.4950", "2.00"],
        ["a", "1 0.3000", "\N{EN DASH} failed", "\N{EN DASH}"],
    ]
    links = [a["href"] for a in page.main("a")]
    assert links == ["./one/index.html", "./two%20%282%29/index.html"]
    assert "[one](./one/README.md)" in (tmp_path / "reports/README.md").read_text("utf-8")


@pytest.mark.slow
def test_rerun_updates_overview(project):
    for name in ("one", "two"):
        project.run(name=name, models=["native.bias"])
    project.run_cli("report", "results/one", "results/two")
    project.run_cli("run", project.write_experiment(name="two", models=["native.popular"]))
    overview = (project.directory / "reports/README.md").read_text()
    assert "native.popular is the only model" in overview
    assert "[one]" in overview
