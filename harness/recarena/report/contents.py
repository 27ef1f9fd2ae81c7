"""Assemble the report of an experiment, of a study or of several results, in reading order."""

from collections.abc import Iterable

from recarena._utils.text import format_count
from recarena.report.figures import render_charts, render_figures
from recarena.report.figures.critical_difference import plot_critical_difference
from recarena.report.mean_ranks import MeanRanks
from recarena.report.page import (
    File,
    Page,
    RenderedFigure,
    Section,
)
from recarena.report.paper import build_paper_files
from recarena.report.render.html import render_html
from recarena.report.render.markdown import render_markdown
from recarena.report.sections.data import build_data_section
from recarena.report.sections.leaderboard import build_leaderboard_table
from recarena.report.sections.method import describe_split
from recarena.report.sections.overview import ViewsByPath, build_overview_sections
from recarena.report.sections.pairs import build_pair_picker
from recarena.report.sections.provenance import build_method_section
from recarena.report.sections.published import build_published_section
from recarena.report.sections.slices import build_slices_section
from recarena.report.sections.verdict import build_verdict
from recarena.report.sections.windows import build_windows_section
from recarena.report.view import LeaderboardView
from recarena.results.store import StoredResults
from recarena.results.study import StoredStudy

type FileContents = dict[str, bytes]  # keyed by the path relative to the report's directory


def build_report_files(
    results: StoredResults, versus: str | None, parent_title: str
) -> FileContents:
    """Render the report of one experiment.

    `versus` is the model that the LaTeX table marks significance against. `parent_title` labels
    the link to the parent page, and is empty if there is none.
    """
    view = LeaderboardView.from_results(results)
    manifest = results.manifest
    model_figures, data_figures = render_figures(view)
    paper_files = build_paper_files(manifest.name, [view], versus)
    sections = [
        Section("Leaderboard", [build_leaderboard_table(view), *build_pair_picker(view)]),
        build_published_section(view),
        build_windows_section(view),
        Section("Figures", [*model_figures, *build_slices_section(view)]),
        build_data_section(view, data_figures),
        build_method_section(view),
        Section("LaTeX", paper_files),
    ]
    subtitle = (
        f"{format_count(len(results.leaderboard), 'model')} on {manifest.data.name}, ranked by "
        f"{manifest.rank_by}. Tested by {describe_split(view)}."
    )
    nonempty_sections = [section for section in sections if section.blocks]
    page = Page(
        manifest.name,
        subtitle,
        build_verdict(results),
        nonempty_sections,
        manifest.recarena,
        parent_title,
    )
    return _render_files(page, [*model_figures, *data_figures], paper_files)


def build_study_files(study: StoredStudy, versus: str | None, parent_title: str) -> FileContents:
    """Render the report of a study. The other parameters are those of an experiment's report."""
    views = {
        results.folder.name: LeaderboardView.from_results(results)
        for results in study.results.values()
    }
    ranks = MeanRanks.from_views([*views.values()])
    paper_files = build_paper_files(study.name, [*views.values()], versus)
    figures = render_charts(plot_critical_difference(ranks))
    ranks_section, experiments_section = build_overview_sections(views)
    sections = [
        Section(ranks_section.title, [*ranks_section.blocks, *figures]),
        experiments_section,
        Section("LaTeX", paper_files),
    ]
    page = Page(
        study.name,
        _format_subtitle(views),
        ranks.conclusion,
        sections,
        _format_versions(views),
        parent_title,
    )
    return _render_files(page, figures, paper_files)


def build_overview_files(results_by_path: dict[str, StoredResults]) -> FileContents:
    """Render an overview. `results_by_path` is keyed by the relative path of each report."""
    views = {
        path: LeaderboardView.from_results(results) for path, results in results_by_path.items()
    }
    return _render_files(
        Page(
            "Overview",
            _format_subtitle(views),
            "",
            build_overview_sections(views),
            _format_versions(views),
        )
    )


def _render_files(
    page: Page, figures: Iterable[RenderedFigure] = (), paper_files: Iterable[File] = ()
) -> FileContents:
    """Render `page` as HTML and Markdown, and add the files that it links to."""
    files = {"index.html": render_html(page).encode(), "README.md": render_markdown(page).encode()}
    for figure in figures:
        files[f"figures/{figure.name}.svg"] = figure.svg
        files[f"figures/{figure.name}.pdf"] = figure.pdf
    return files | {file.name: file.text.encode() for file in paper_files}


def _format_subtitle(views: ViewsByPath) -> str:
    dataset_names = {view.manifest.data.name for view in views.values()}
    return (
        f"{format_count(len(views), 'experiment')} on "
        f"{format_count(len(dataset_names), 'data set')}."
    )


def _format_versions(views: ViewsByPath) -> str:
    """List the versions of recarena that produced the results."""
    return ", ".join(sorted({view.manifest.recarena for view in views.values()}))
