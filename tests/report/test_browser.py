import re
import shutil
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

from recarena.report.write import write_report
from report.synthetic import build_results, build_row

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")

pytestmark = pytest.mark.slow

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if not path:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        flags = [*OFFLINE_FLAGS, "--no-first-run", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page. Fail on any log message, dialog or other request."""
    page = browser.new_page(offline=True)
    events = []

    def load_page(index):
        for event_name in ("console", "pageerror", "dialog"):
            page.on(event_name, lambda event: events.append(event))
        allowed_prefixes = (index.as_uri(), "data:")

        def record_request(request):
            if not request.url.startswith(allowed_prefixes):
                events.append(request)

        page.on("request", record_request)
        page.goto(index.as_uri())
        return page

    yield load_page
    page.close()
    assert events == []


@pytest.mark.usefixtures("skip_figures")
def test_leaderboard_controls_update_visible_rows(open_page, tmp_path):
    models = [
        build_row("implicit.b", 0.3, fit_seconds=1200),
        build_row("surprise.d", 0.2, fit_seconds=None),
        build_row("implicit.a", 0.1, fit_seconds=9),
        build_row("lenskit.c", 0.05, fit_seconds=30),
        build_row("surprise.e"),
    ]
    page = open_page(write_report(build_results(tmp_path / "results", models), tmp_path / "report"))

    def click_and_list_models(button):
        page.locator(".filters, thead").get_by_role("button", name=button).click()
        return "".join(name[-1] for name in page.locator("td.name:visible").all_inner_texts())

    assert click_and_list_models("Fit (s)") == "acbde"
    assert click_and_list_models("Fit (s)") == "bcade"
    assert click_and_list_models("Model") == "abcde"
    assert click_and_list_models("ndcg@10") == "bdace"
    assert click_and_list_models("surprise") == "de"
    assert click_and_list_models("lenskit") == "dce"
    assert click_and_list_models("ndcg@10") == "cde"
    assert click_and_list_models("surprise") == "c"
    assert click_and_list_models("All libraries") == "cadbe"


def test_special_text_page_fits_phone_viewport(open_page, special_text_report):
    page = open_page(special_text_report / "index.html")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_library_filter_treats_markup_as_text(open_page, special_text_report):
    page = open_page(special_text_report / "index.html")
    page.locator(".filters").get_by_role("button", name="<script>").click()
    assert page.locator("td.name:visible").count() == 1


@pytest.fixture(scope="module")
def report_index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    params = '[{"learning_rate": 0.02556, "kind": "a\'b"}]'
    names = ["implicit.first", "native.second", "native.third_with_a_long_name"]
    values = zip(names, (0.3, 0.295, 0.1), strict=True)
    metrics = ["ndcg@10", *(f"{m}@10" for m in ("recall", "precision", "map", "mrr", "hit"))]
    other_scores = dict.fromkeys(metrics[1:], 0.2)
    models = [build_row(name, value, params=params, **other_scores) for name, value in values]
    results = build_results(directory / "results", models, metrics=metrics)
    return write_report(results, directory / "report")


def test_tie_filter_hides_other_models(open_page, report_index):
    page = open_page(report_index)
    page.get_by_role("button", name="its ties").click()
    assert page.locator("td.name:visible").all_inner_texts() == ["implicit.first", "native.second"]
    page.locator(".filters").get_by_role("button", name="native").click()
    assert page.locator("td.name:visible").all_inner_texts() == ["native.second"]


def test_pair_picker_signs_difference_by_selection_order(open_page, report_index):
    page = open_page(report_index)
    output = page.locator("output")
    assert re.search(r"\+0.0050.* from \u22120.0050 to \+0.0150.*not shown", output.inner_text())
    page.locator("select").first.select_option(index=2)
    assert re.search(r"\u22120.1950.* \u22120.2050 to \u22120.1850.*: sig", output.inner_text())


def copy_text(page, container):
    """Click the Copy button in `container`, and return the clipboard's text."""
    page.context.grant_permissions(["clipboard-read"])
    container.get_by_role("button", name="Copy").click()
    return page.evaluate("navigator.clipboard.readText()")


def test_row_dialog_copies_model_call(open_page, report_index):
    page = open_page(report_index)
    page.get_by_role("button", name="native.second").click()
    mock_package = Mock(model=lambda name, **params: (name, params))
    call = eval(copy_text(page, page.locator("dialog")), {"recarena": mock_package})
    assert call == ("native.second", {"learning_rate": 0.02556, "kind": "a'b"})
    page.get_by_role("button", name="Close").click()
    assert not page.locator("dialog").is_visible()


def test_copy_button_copies_latex_file(open_page, report_index):
    page = open_page(report_index)
    file = page.locator(".file").first
    file.locator("summary").click(position={"x": 5, "y": 5})
    expected = (report_index.parent / "leaderboard.tex").read_text()
    assert copy_text(page, file).strip() == expected.strip()


def test_links_resolve_to_report_files(open_page, report_index):
    page = open_page(report_index)
    links = page.locator("a:not([href^='#'])").evaluate_all("all => all.map(a => a.pathname)")
    assert {Path(link).suffix for link in links if Path(link).exists()} == {".tex", ".bib", ".pdf"}


def test_parameter_table_fits_phone_viewport(open_page, report_index):
    page = open_page(report_index)
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_text("Parameters", exact=True).click()
    box = page.get_by_role("cell", name="0.02556").first.bounding_box()
    assert box["x"] + box["width"] <= 390


def test_model_names_stay_visible_after_scrolling(open_page, report_index):
    page = open_page(report_index)
    page.set_viewport_size({"width": 768, "height": 800})
    assert page.evaluate(
        "(s => (s.scrollLeft = 999, s.scrollLeft))(document.querySelector('.scroll'))"
    )
    assert page.locator("td.name").first.bounding_box()["x"] >= 0


def test_printed_leaderboard_includes_last_column(open_page, report_index, tmp_path):
    page = open_page(report_index)
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not installed")
    command = ["pdftotext", "-layout", "page.pdf", "-"]
    text = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert re.search(r"implicit.first +0.3000.* 50\n", text)
