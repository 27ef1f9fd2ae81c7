"""User-supplied text is escaped correctly in every output format."""

import os
import re
import shutil
import string
import subprocess
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from recarena.report.page import (
    Cell,
    Column,
    Page,
    PageTable,
    Paragraph,
    Row,
    Section,
    build_text_table,
)
from recarena.report.render import latex
from recarena.report.render.html import render_html
from recarena.report.render.markdown import render_markdown
from recarena.report.render.terminal import format_leaderboard
from recarena.report.write import write_report
from report.synthetic import SPECIAL_TEXT, build_results, build_row
from support import CLI_COMMAND

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def require_program(name):
    path = shutil.which(name)
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def extract_pdf_text(pdf):
    return subprocess.check_output(
        [require_program("pdftotext"), "-layout", pdf, "-"], encoding="utf-8"
    )


def test_html_escapes_special_text(special_text_report):
    page = BeautifulSoup((special_text_report / "index.html").read_text("utf-8"), "html.parser")
    assert page.h1.text == SPECIAL_TEXT
    assert page.find(class_="verdict").text.startswith(f"{SPECIAL_TEXT} 0 has the best")
    assert len(page("script")) == 1
    assert all(re.fullmatch(r"#\w+|[\w/-]+\.(pdf|tex|bib)", link["href"]) for link in page("a"))


def test_markdown_escapes_special_text(special_text_report):
    rendered = RENDERER.render((special_text_report / "README.md").read_text("utf-8"))
    page = BeautifulSoup(rendered, "html.parser")
    assert [heading.text for heading in page("h1")] == [SPECIAL_TEXT]
    assert page.table.tbody("td")[1].text.startswith(f"{SPECIAL_TEXT} 0")
    assert not page(["script", "em"])
    assert all(re.fullmatch(r"[\w/-]+\.(pdf|tex|bib)", link["href"]) for link in page("a"))


@given(st.text(string.punctuation + "a1 é", min_size=1).map(str.strip).filter(bool))
def test_markdown_round_trips_any_text(text):
    section = Section(
        text, [Paragraph(text), build_text_table(["A", "B"], [[text, "b"]], text_column_count=2)]
    )
    page = BeautifulSoup(
        RENDERER.render(render_markdown(Page("t", "s", "", [section], ""))), "html.parser"
    )
    assert [page.h2.text, page("p")[1].text, page.td.text] == [text] * 3


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_latex_preserves_special_text(special_text_report, tmp_path, engine):
    shutil.copy(special_text_report / "leaderboard.tex", tmp_path)
    latin = "".join(c for c in map(chr, range(33, 0x180)) if c.isprintable())
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        rf"\input{{leaderboard}} {latex.escape(' '.join(latin))}\end{{document}}",
        "utf-8",
    )
    command = [require_program(engine), "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout
    assert b"Missing character" not in (tmp_path / "paper.log").read_bytes()
    text = "".join(extract_pdf_text(tmp_path / "paper.pdf").split())
    assert "<script>alert(1)</script>$a" in text
    assert "5%|*x*[l](u)[U+63A8][U+85A6]" in text


@pytest.mark.parametrize("width", [20, 80])
def test_terminal_does_not_truncate_cells(tmp_path, width):
    names = ["[bold]a[/bold] :smile: [/]", "long " * 30 + "name", "推薦", "\x1b[31mred"]
    models = [build_row(name, 12345.5 - n, fit_seconds=2) for n, name in enumerate(names)]
    text = format_leaderboard(build_results(tmp_path, models), width)
    assert "\x1b" not in text
    for row in models:
        start = re.escape(row["model"].replace("\x1b", " "))
        assert re.search(rf"^\d  {start} +{row['value']:.4f}$", text, re.MULTILINE)
    assert len({cell_len(line) for line in text.splitlines() if line.endswith(".5000")}) == 1


@pytest.mark.usefixtures("skip_figures")
def test_terminal_annotations_match_html(tmp_path):
    models = [
        build_row("a", 0.3, trials=4, capped=True),
        build_row("b", 0.295, fallback_lists=0.999, repeats=False),
        build_row("c", 0.1, beats_baseline=False),
    ]
    results = build_results(tmp_path / "results", models)
    index = write_report(results, tmp_path / "report")
    notes = BeautifulSoup(index.read_text("utf-8"), "html.parser").find(class_="notes")("li")
    lines = format_leaderboard(results, 200).splitlines()
    only_in_page = [note.text.split()[0] for note in notes if note.text not in lines]
    # "The" starts the caveat on intervals, which the terminal prints in the verdict instead.
    assert only_in_page == ["Arrows", "Ranges", "Bold:", "ndcg@10:", "The"]
    assert [line.split() for line in lines[3:6]] == [
        ["1=", "a", "0.3000", "0.0100", "0%", "4*", "1.00"],
        ["2=", "b", "0.2950", "0.0100", "99.9%", "\N{EN DASH}", "1.00"],
        ["3", "c", "\N{DAGGER}", "0.1000", "0.0100", "0%", "\N{EN DASH}", "1.00"],
    ]


@pytest.mark.slow
def test_run_escapes_unencodable_output(project):
    project.run(models=[{"model": "native.random", "name": "推薦"}])
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output(
        [*CLI_COMMAND, "run", "trial.yaml"], env=environment, text=True
    )
    assert r"\u63a8\u85a6" in output
    assert "Report:" in output


def test_html_escapes_grid_parameters():
    cell = Cell("m[a=<i>,b=&amp;] *", colour="red")
    section = Section("s", [PageTable([Column("Model")], [Row([cell])])])
    page = BeautifulSoup(render_html(Page("t", "s", "", [section], "")), "html.parser")
    assert page.td.text == "m *[a=<i>,b=&amp;]"
    assert [tag.name for tag in page.td.small()] == ["wbr"]


def write_report_with_names(tmp_path, *names):
    models = [build_row(name, 0.5 - n / 10) for n, name in enumerate(names)]
    return write_report(build_results(tmp_path / "results", models), tmp_path / "report").parent


@pytest.mark.parametrize("name", ["$c$ & d", "Модель $c$"])
@pytest.mark.slow
def test_figures_preserve_special_text(tmp_path, name):
    report = write_report_with_names(tmp_path, "_$a_b$ <b>", name)
    pdf = report / "figures/ranking.pdf"
    svg = report / "figures/ranking.svg"
    for text in (extract_pdf_text(pdf), "".join(ElementTree.parse(svg).getroot().itertext())):
        assert "_$a_b$ <b>" in text
        assert name in text
    assert b"/FontFile2" in pdf.read_bytes()  # an embedded TrueType font
    assert b"/MediaBox [ 0 0 396 " in pdf.read_bytes()
    assert "code points" not in (report / "README.md").read_text("utf-8")


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib warns of each missing glyph
@pytest.mark.slow
def test_missing_glyph_becomes_code_point(tmp_path):
    # Matplotlib's STIX fonts have the script capital, which DejaVu Sans lacks.
    report = write_report_with_names(tmp_path, "推 \U0003134a", "\N{MATHEMATICAL SCRIPT CAPITAL A}")
    text = extract_pdf_text(report / "figures/ranking.pdf")
    assert "[U+3134A]" in text
    assert "[U+1D49C]" not in text
    assert "code points" in (report / "README.md").read_text("utf-8")
