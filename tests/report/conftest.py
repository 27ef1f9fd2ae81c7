import pytest

from recarena.report.write import write_report
from report.synthetic import SPECIAL_TEXT, build_full_results


@pytest.fixture(scope="session")
def special_text_results(tmp_path_factory):
    return build_full_results(tmp_path_factory.mktemp("results"), text=SPECIAL_TEXT)


@pytest.fixture(scope="session")
def special_text_report(special_text_results, tmp_path_factory):
    return write_report(special_text_results, tmp_path_factory.mktemp("report")).parent


@pytest.fixture
def skip_figures(monkeypatch):
    """Omit the figures from reports, because drawing them takes most of the time."""
    monkeypatch.setattr("recarena.report.contents.render_figures", lambda view: [[], []])
