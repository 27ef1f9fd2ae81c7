"""The LaTeX files for a paper: two tables, the method and its references."""

from collections.abc import Sequence

from recarena.report.page import File
from recarena.report.paper.references import Bibliography
from recarena.report.paper.tables import build_costs_table, build_results_table
from recarena.report.render.latex import PREAMBLE, escape, make_label_key, render_table
from recarena.report.sections.method import list_method_sentences
from recarena.report.view import LeaderboardView


def build_paper_files(
    name: str, views: Sequence[LeaderboardView], versus: str | None
) -> list[File]:
    bibliography = Bibliography.from_views(views)
    label_key = f"tab:{make_label_key(name)}"
    results_table = render_table(build_results_table(views, versus), label_key)
    costs_table = render_table(build_costs_table(views), f"{label_key}-costs")
    return [
        File("leaderboard.tex", "The table of results", results_table),
        File("costs.tex", "The table of costs", costs_table),
        File("method.tex", "The method", _render_method(views, bibliography)),
        File("references.bib", "Its references", bibliography.to_bibtex()),
    ]


def _render_method(views: Sequence[LeaderboardView], bibliography: Bibliography) -> str:
    """Render a paragraph for each experiment, followed by the sentences that all of them share."""
    sentences_by_view = [list_method_sentences(view) for view in views]
    common_sentences = [
        sentence
        for sentence in sentences_by_view[0][1:]
        if all(sentence in view_sentences for view_sentences in sentences_by_view)
    ]
    paragraphs = []
    for view, (first, *rest) in zip(views, sentences_by_view, strict=True):
        citation = bibliography.format_citation(view.manifest.data.name)
        opening = f"{escape(first.removesuffix('.'))}{citation}."
        paragraphs.append(
            [opening, *(escape(line) for line in rest if line not in common_sentences)]
        )
    models = dict.fromkeys(model for view in views for model in view.ranked.index)
    cited_models = ", ".join(
        escape(model) + bibliography.format_citation(model) for model in models
    )
    shared_paragraph = [f"The models were {cited_models}."] if models else []
    shared_paragraph += map(escape, common_sentences)
    if len(views) > 1:
        paragraphs.append(shared_paragraph)
    else:
        paragraphs[0] += shared_paragraph
    body = "\n\n".join("\n".join(lines) for lines in paragraphs)
    return f"{PREAMBLE}\n\\begin{{sloppypar}}\n{body}\n\\end{{sloppypar}}\n"
