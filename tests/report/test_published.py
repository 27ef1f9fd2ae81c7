"""A comparison with a published score requires the same files and protocol, and an interval."""

import re
from pathlib import Path

import pytest

from recarena import Results
from recarena.config.benchmark import Benchmark
from recarena.report.render.terminal import format_leaderboard
from report.synthetic import build_results, build_row

ROOT = Path(__file__).parents[2]
OTHER_PROTOCOL = {"model": "Other", "scores": {"ndcg@10": 0.9}, "difference": "it sees more rows"}


def render_leaderboard(directory, published_value, other_rows=(), **manifest):
    """Render a leader of 0.4 +/- 0.01 beside `published_value`."""
    rows = [{"model": "Theirs", "scores": {"ndcg@10": published_value}}, *other_rows]
    benchmark = {"name": "bench", "description": "", "terms": "", "notes": [], "protocol": {}}
    benchmark["published"] = [{"source": "a paper", "second_hand": False} | row for row in rows]
    results = build_results(directory, [build_row("ours", 0.4)], benchmark=benchmark, **manifest)
    return " ".join(format_leaderboard(results).split())


@pytest.mark.parametrize(
    ("published_value", "standing"),
    [(0.38, "past"), (0.395, "level with"), (0.405, "level with"), (0.42, "below")],
)
def test_standing_follows_the_interval(tmp_path, published_value, standing):
    assert f"ours is {standing} the best published" in render_leaderboard(tmp_path, published_value)


def test_better_figure_of_another_protocol_is_shown_with_its_difference(tmp_path):
    text = render_leaderboard(tmp_path, 0.38, [OTHER_PROTOCOL])
    assert "ours is past the best published" in text
    assert "0.9000 by Other (a paper), but it sees more rows" in text


@pytest.mark.parametrize(
    "manifest",
    [{"text": "a copy that is not the original"}, {"experiment": {"dataset": {"items": "a.csv"}}}],
)
def test_different_inputs_prevent_comparison(tmp_path, manifest):
    assert "cannot be compared" in render_leaderboard(tmp_path, 0.38, **manifest)


@pytest.mark.parametrize(
    ("name", "expected"), [("amazon-beauty", 0.0742), ("sasrec-ml-1m", 0.2007)]
)
def test_benchmark_lists_the_highest_known_figure(name, expected):
    rows = Benchmark.find(name).metadata.published
    assert max(row.scores["ndcg@10"] for row in rows if not row.difference) == expected


def test_readme_claims_match_results():
    lines = re.findall(r"^\| `([\w-]+)` \| (.*) \|$", (ROOT / "README.md").read_text(), re.M)
    assert len(lines) == 4
    for name, cells in lines:
        metric, label, *claimed = cells.split(" | ")
        leaderboard = Results.read(ROOT / "results" / name).leaderboard.set_index("model")
        value, low, high = leaderboard.loc[
            label.strip("`"), [metric, f"{metric}_low", f"{metric}_high"]
        ]
        rows = Benchmark.find(name).metadata.published
        best = max(row.scores.get(metric, 0) for row in rows if not row.difference)
        standing = "past" if low > best else "below" if high < best else "level with"
        expected = [f"{value:.4f}", f"{low:.4f}-{high:.4f}", f"{best:.4f}", standing]
        assert claimed == [text.replace("0.", ".") for text in expected]
