import pytest

from recarena.report.sections.verdict import build_verdict
from report.synthetic import build_results, build_row

TUNED = {"trials": 20}


@pytest.fixture
def build_verdict_text(tmp_path):
    return lambda *models, **options: build_verdict(build_results(tmp_path, models, **options))


def test_verdict_reports_significant_lead(build_verdict_text):
    assert build_verdict_text(
        build_row("a", 0.3, **TUNED), build_row("b", 0.25, **TUNED), build_row("c", 0.1, **TUNED)
    ) == (
        "a has the best ndcg@10 of 3 models, 0.3000, ahead of b by 0.0500 (20%). "
        "Its lead over every other model is statistically significant."
    )


def test_verdict_handles_lower_is_better_metric(build_verdict_text):
    assert "ahead of b by 0.1000 (10%)" in build_verdict_text(
        build_row("a", 0.9), build_row("b", 1.0), metric="rmse"
    )


def test_verdict_selects_fastest_among_tied_models(build_verdict_text):
    text = build_verdict_text(
        build_row("a", 0.3, fit_seconds=40),
        build_row("b", 0.298, fit_seconds=1, score_seconds=9),
        build_row("c", 0.295, fit_seconds=2),
        build_row("d", 0.1, fit_seconds=0.01),
    )
    assert "not shown to differ from b and c; of these, c was the cheapest, at 2 s" in text
    assert "the leader's 40 s, and scores 0.2950." in text
    assert "significant" not in text


def test_verdict_reports_tie_with_runner_up(build_verdict_text):
    text = build_verdict_text(build_row("a", 0.3, fit_seconds=0.00004), build_row("b", 0.299))
    assert "not shown to differ; of these, the leader was the cheapest, at 0.00004 s" in text


def test_verdict_excludes_untimed_model_from_cost_claims(build_verdict_text):
    precomputed = build_row("file", 0.3, fit_seconds=None, score_seconds=None)
    text = build_verdict_text(
        precomputed, build_row("b", 0.299, fit_seconds=3), build_row("c", 0.298)
    )
    assert "of those that were timed, c was the cheapest" in text
    assert "the models fitted here ran untuned" in text


def test_verdict_claims_no_significance_without_tests(build_verdict_text):
    text = build_verdict_text(
        build_row("a", 0.9), build_row("b", 0.1), metric="coverage@10", tested=False
    )
    assert "not tested" in text
    assert "significant" not in text


def test_verdict_joins_caveats_in_one_sentence(build_verdict_text):
    text = build_verdict_text(
        build_row("a", 0.3, beats_baseline=False, fallback_lists=0.2),
        build_row("b", 0.1, fallback_ratings=0.45),
        build_row("c"),
        build_row("d", status="timeout"),
    )
    assert text.split(". ")[2] == (
        "Note that a is not shown to beat the baseline, native.popular; c failed; d timed "
        "out; the shared fallback gave over 20% of the output of b (45%); the models ran untuned."
    )


def test_verdict_mentions_time_limited_search(build_verdict_text):
    assert "cut short the tuning of 1 model" in build_verdict_text(
        build_row("a", 0.3, trials=4, capped=True)
    )


def test_verdict_claims_no_lead_below_two_models(build_verdict_text):
    assert (
        build_verdict_text(build_row("a", 0.3, **TUNED))
        == "a is the only model with a result for ndcg@10: 0.3000."
    )
    assert (
        build_verdict_text(build_row("a"))
        == "No model has a result for ndcg@10. Note that a failed."
    )


def test_verdict_removes_control_characters(build_verdict_text):
    assert build_verdict_text(build_row("a\x1b[2J\u202e\n", 0.3)).isprintable()


def test_verdict_skips_outperformed_tied_model(tmp_path):
    seconds = {"a": 9, "b": 5, "c": 1}
    models = [
        build_row(name, 0.3 - n / 1000, fit_seconds=seconds[name]) for n, name in enumerate("abc")
    ]
    tests = [
        {"metric": "ndcg@10", "model_a": a, "model_b": b, "significant": a == "b"}
        for a, b in ("ab", "ac", "bc")
    ]
    assert "b was the cheapest" in build_verdict(
        build_results(tmp_path, models, tables={"comparisons": tests})
    )
