from itertools import combinations
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.text import Text

from recarena.report.figures import render_figures
from recarena.report.figures.chart import Chart, finalize_layout
from recarena.report.figures.tradeoffs import find_pareto_front
from recarena.report.figures.tuning import compute_running_best
from recarena.report.formatting import make_file_stem
from recarena.report.styles import assign_library_styles
from recarena.report.view import LeaderboardView
from report.synthetic import build_full_results, build_results, build_row


@pytest.fixture
def draw_charts(monkeypatch):
    """Return a function that draws a view's charts by name, asserting that the text is legible."""

    def check_legibility(chart):
        finalize_layout(chart.figure)
        assert (chart.name, find_illegible_text(chart.figure)) == (chart.name, [])
        return chart

    monkeypatch.setattr(Chart, "render", check_legibility)
    return lambda view: {chart.name: chart for section in render_figures(view) for chart in section}


def find_illegible_text(figure):
    """Find the drawn texts that overlap each other or extend beyond the figure."""
    boxes = []

    def record_text(renderer, *args, mtext, **_):
        text = args[3]
        if mtext is None:  # matplotlib passes no artist for a line of a multi-line text
            mtext = next(t for t in figure.findobj(Text) if text in t.get_text().split("\n"))
        boxes.append((mtext, text, mtext.get_window_extent(renderer).padded(-0.3)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RendererAgg, "draw_text", record_text)
        FigureCanvasAgg(figure).draw()
    assert boxes
    clipped_texts = [
        text for _, text, box in boxes if figure.bbox.count_contains(box.corners()) < 4
    ]
    overlapping_texts = [
        (text_a, text_b)
        for (artist_a, text_a, box_a), (artist_b, text_b, box_b) in combinations(boxes, 2)
        if artist_a is not artist_b and box_a.overlaps(box_b)
    ]
    return clipped_texts + overlapping_texts


def list_texts(chart):
    return [text.get_text() for text in chart.figure.findobj(Text)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_count", "text"), [(2, "als"), (10, "W" * 40), (45, "a long name " * 7)]
)
def test_figure_text_is_legible(tmp_path, draw_charts, model_count, text):
    charts = draw_charts(
        LeaderboardView.from_results(build_full_results(tmp_path, model_count, text))
    )
    assert len(charts) >= 9
    assert ("The first 40 of 45 models" in charts["ranking"].caption) == (model_count == 45)


@pytest.mark.parametrize(
    ("start", "step"), [(0.0, 0.0), (0.9, 1e-7), (0.002, 1e-4), (0.8, 0.01), (123456.0, 4321.0)]
)
@pytest.mark.slow
def test_tick_labels_do_not_overlap_at_any_scale(tmp_path, draw_charts, start, step):
    """Use long names, a library for each model, five panels and coinciding points."""
    models = [build_row(f"library{n}.{'long ' * 9}", start + step * n) for n in range(9)]
    slices = [
        {"model": row["model"], "metric": "rmse", "dimension": "age", "slice": f"a group of {n}"}
        | {"value": row["value"] + n * step, "users": 1_000_000 + n}
        for row in models
        for n in range(6)
    ]
    results = build_results(tmp_path, models, "rmse", tables={"slices": slices})
    assert (
        "The 5 largest of 6"
        in draw_charts(LeaderboardView.from_results(results))["slices-1"].caption
    )


def test_markers_align_with_model_rows(tmp_path, draw_charts):
    models = [
        build_row("lenskit.a", 0.3),
        build_row("implicit.b", 0.295),
        build_row("lenskit.c", 0.1),
    ]
    view = LeaderboardView.from_results(build_results(tmp_path, models))
    charts = draw_charts(view)
    ax = charts["ranking"].figure.axes[0]
    names = {label.get_position()[1]: label.get_text() for label in ax.get_yticklabels()}
    markers = {names[y]: (x, line.get_mfc()) for line in ax.lines for x, y in line.get_xydata()}
    assert markers == {m["model"]: (m["value"], view.styles[m["library"]].colour) for m in models}
    intervals = {names[bar[0, 1]]: bar[:, 0].tolist() for bar in ax.collections[0].get_segments()}
    assert intervals["lenskit.c"] == pytest.approx([0.09, 0.11])
    cells = charts["significance"].figure.axes[0].collections[0].get_array()
    assert cells.tolist() == [[None, None, None], [0, None, None], [1, 1, None]]


@pytest.mark.slow
def test_equal_ranks_get_letter_suffixes(tmp_path, draw_charts):
    models = [build_row(f"m{n}", 0.5 - n / 100, fit_seconds=n + 1) for n in range(12)]
    view = LeaderboardView.from_results(build_results(tmp_path, models))
    view.ranked.loc["m2", "rank"] = 2
    assert {"1", "2a", "2b", "2a  m1", "2b  m2"} <= set(list_texts(draw_charts(view)["time"]))


@pytest.mark.parametrize(
    ("name", "stem"),
    [("Long_Tail@10", "long_tail"), ("../my metrics.py:Fun@5", "my-metrics-py-fun")],
)
def test_file_stem_is_safe_for_any_metric_name(name, stem):
    assert make_file_stem(SimpleNamespace(name=name)) == stem


def test_rendering_preserves_matplotlib_settings(tmp_path):
    with mpl.rc_context({"font.size": 31, "axes.grid": False}):
        before = mpl.rcParams.copy()
        render_figures(LeaderboardView.from_results(build_results(tmp_path, [build_row("a", 0.3)])))
        assert dict.items(mpl.rcParams) == dict.items(before)


def test_running_best_averages_folds_skipping_failed_trials(tmp_path):
    values = {("a", 0): [1.0, None, 0.8], ("a", 1): [0.9, 0.7, 2.0], ("b", 0): [None, 0.6]}
    trials = [
        {
            "model": name,
            "objective": "rmse",
            "fold": fold,
            "seed": 0,
            "trial": trial,
            "value": value,
        }
        for (name, fold), row in values.items()
        for trial, value in enumerate(row)
    ]
    models = [build_row("a", 0.8, trials=3), build_row("b", 0.9, trials=2), build_row("c", 1.0)]
    curves = compute_running_best(
        LeaderboardView.from_results(
            build_results(tmp_path, models, "rmse", tables={"trials": trials})
        )
    )
    assert list(curves.index) == ["a", "b"]
    np.testing.assert_allclose(curves, [[0.95, 0.85, 0.75], [np.nan, 0.6, np.nan]])


def test_pareto_front_excludes_only_dominated_rows():
    scores = np.array([[1, 5], [1, 5], [1, 4], [3, 3], [2, 2], [4, 0]])
    assert find_pareto_front(scores).tolist() == [True, True, False, True, False, True]


def test_library_style_is_independent_of_other_libraries():
    assert (
        assign_library_styles({"lenskit"})["lenskit"]
        == assign_library_styles({"a", "lenskit", "surprise"})["lenskit"]
    )
