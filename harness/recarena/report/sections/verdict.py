"""The verdict: a summary of the results that claims no more than the statistics support."""

from collections import Counter
from collections.abc import Iterator

from recarena._utils.text import format_count, format_percent, join_names, to_printable
from recarena.report.formatting import STATUS_PHRASES, format_amount, format_score
from recarena.report.view import LeaderboardView
from recarena.results.store import StoredResults

HIGH_FALLBACK_FRACTION = 0.2  # of a model's output; more gets a caveat
HIGH_UNSCORED_FRACTION = 0.1  # of the test rows; this or more gets a caveat
MAX_LISTED_MODELS = 3  # models in a list, before "and 5 others"


def build_verdict(results: StoredResults) -> str:
    """Describe the leader, the significance of its lead, and any caveats."""
    view = LeaderboardView.from_results(results)
    caveats = "; ".join(_iter_caveats(view))
    inference_caveat = (
        view.inference_caveat if len(view.results.comparisons) and not results.has_no_hit else ""
    )
    sentences = [
        *_describe_leader(view),
        *_describe_windows(view),
        *_describe_for_non_experts(view),
        inference_caveat,
        f"Note that {caveats}." if caveats else "",
    ]
    return to_printable(" ".join(filter(None, sentences)))


def _describe_leader(view: LeaderboardView) -> Iterator[str]:
    metric = view.rank_by_metric.name
    values = view.having(metric)[metric]
    if values.empty:
        yield f"No model has a result for {metric}."
        return
    if view.results.has_no_hit:
        yield f"No model has a single hit by {metric}, so there is no winner."
        return
    leader = values.index[0]
    best_value = values.iloc[0]
    if len(values) == 1:
        yield f"{leader} is the only model with a result for {metric}: {format_score(best_value)}."
        return
    runner_up = values.index[1]
    difference = abs(best_value - values.iloc[1])
    relative_text = (
        f" ({format_percent(difference / abs(values.iloc[1]))})" if values.iloc[1] else ""
    )
    difference_text = format_score(difference) if difference >= 0.0001 else "less than 0.0001"
    lead = (
        f"ahead of {runner_up} by {difference_text}{relative_text}"
        if difference
        else f"level with {runner_up}"
    )
    best_text = format_score(best_value)
    yield f"{leader} has the best {metric} of {len(values)} models, {best_text}, {lead}."
    if view.ranked["ties_leader"][values.index].isna().any():
        yield f"Differences in {metric} were not tested, so the order may be chance."
    elif len(view.tied):
        yield _describe_ties(view)
    else:
        compared_models = runner_up if len(values) == 2 else "every other model"
        scope = " for these fits" if view.inference_caveat else ""
        yield f"Its lead over {compared_models} is statistically significant{scope}."


def _describe_ties(view: LeaderboardView) -> str:
    """Name the models tied with the leader, and the fastest that no tied model outperforms."""
    leader, *tied_models = view.tied.index
    sentence = f"It is not shown to differ from {join_names(tied_models, MAX_LISTED_MODELS)}"
    if tied_models == [view.ranked.index[1]]:
        sentence = "The two are not shown to differ"
    tests = view.get_comparisons(view.rank_by_metric)
    outperformed = tests.loc[
        tests["significant"] & tests["model_a"].isin(view.tied.index), "model_b"
    ]
    not_outperformed = view.tied[~view.tied.index.isin(outperformed)]
    seconds = not_outperformed["seconds"].dropna()
    if len(seconds) < 2:
        return f"{sentence}."
    if len(seconds) < len(not_outperformed):
        scope = "those that were timed"
    elif len(not_outperformed) < len(view.tied):
        scope = "those that none of these beats"
    else:
        scope = "these"
    fastest = seconds.idxmin()
    cost = f"{format_amount(seconds[fastest])} s to fit and score"
    if fastest == leader:
        return f"{sentence}; of {scope}, the leader was the cheapest, at {cost}."
    if leader in seconds:
        cost += f" against the leader's {format_amount(seconds[leader])} s"
    # Give the score too: a model with high seed variance may tie despite a much worse one.
    value = format_score(view.tied.at[fastest, view.rank_by_metric.name])
    return f"{sentence}; of {scope}, {fastest} was the cheapest, at {cost}, and scores {value}."


def _describe_windows(view: LeaderboardView) -> Iterator[str]:
    signed_values = view.rank_by_metric.sign * view.window_values
    if len(signed_values) > 1 and not view.results.has_no_hit:
        win_count = int((signed_values.iloc[0] >= signed_values.max()).sum())
        window_count = signed_values.shape[1]
        quantifier = "all" if win_count == window_count else f"{win_count} of the"
        yield f"It is the best in {quantifier} {window_count} windows."


def _describe_for_non_experts(view: LeaderboardView) -> Iterator[str]:
    """Explain a top-k result without the names of metrics."""
    if view.ranked.empty or view.results.has_no_hit or view.rank_by_metric.of_ratings:
        return
    if view.test_period:
        yield from _describe_test_period(view)
    if view.settings.repeat_items:
        yield "An item that the user has had before counts as a hit too."


def _describe_test_period(view: LeaderboardView) -> Iterator[str]:
    """Describe the leader, its hits per 100 users and its coverage of the catalogue."""
    manifest = view.manifest
    leader = view.ranked.iloc[0]
    summary = next((model.summary for model in manifest.models if model.name == leader.name), "")
    if summary:
        # Lower-case the first letter, unless it starts an acronym.
        if summary[1:2].islower() or summary[1:2] == " ":
            summary = summary[0].lower() + summary[1:]
        yield f"In short, the best on {view.test_period} was {leader.name}: {summary}."
    for name, k in _find_cutoffs(view, "precision")[:1]:
        hits = (100 * k * view.ranked[name]).round()
        sentence = f"Its top {k} gets {hits.iloc[0]:,.0f} hits for each 100 evaluated users"
        if manifest.baseline in hits.index[1:]:
            sentence += f", against {hits[manifest.baseline]:,.0f} for {manifest.baseline}"
        yield f"{sentence}."
    for name, _ in _find_cutoffs(view, "coverage")[:1]:
        yield f"Its lists show {format_percent(leader[name])} of the catalogue."


def _find_cutoffs(view: LeaderboardView, metric_name: str) -> list[tuple[str, int]]:
    """List the name and k of each metric of the form `metric_name@k`, such as ("hit@10", 10)."""
    cutoffs = []
    for name in view.manifest.metrics:
        base_name, _, k = name.lower().partition("@")
        if base_name == metric_name and k.isdecimal():
            cutoffs.append((name, int(k)))
    return cutoffs


def _iter_caveats(view: LeaderboardView) -> Iterator[str]:
    """Yield the clauses that follow "Note that"."""
    ranked = view.ranked
    baseline = view.manifest.baseline
    leader = ranked[: 0 if view.results.has_no_hit else 1]
    if baseline in leader.index:
        yield f"{baseline} is the baseline"
    elif not leader["beats_baseline"].all():
        yield f"{ranked.index[0]} is not shown to beat the baseline, {baseline}"
    yield from _describe_unscored(view)
    for status, rows in view.unranked.groupby("status", sort=False):
        phrase = STATUS_PHRASES.get(status, "gave no result")
        yield f"{join_names(rows.index, MAX_LISTED_MODELS)} {phrase}"
    for model in view.manifest.models:
        anomalies = [f"{count:,} {anomaly}" for anomaly, count in model.served.items() if count]
        if anomalies:
            yield f"{model.name} had {join_names(anomalies)}"
    fractions = ranked["fallback"][ranked["fallback"] > HIGH_FALLBACK_FRACTION].sort_values(
        ascending=False
    )
    if len(fractions):
        listed_models = join_names(
            (f"{name} ({format_percent(fraction)})" for name, fraction in fractions.items()),
            MAX_LISTED_MODELS,
        )
        threshold = format_percent(HIGH_FALLBACK_FRACTION)
        yield f"the shared fallback gave over {threshold} of the output of {listed_models}"
    yield from _describe_untuned(view)
    if capped_count := int(ranked["capped"].sum()):
        yield f"a time limit cut short the tuning of {format_count(capped_count, 'model')}"


def _describe_untuned(view: LeaderboardView) -> Iterator[str]:
    ranked = view.ranked
    untuned = view.results.untuned_models
    if view.tuned.empty:
        if ranked["seconds"].notna().any():
            fitted = "the models" if ranked["seconds"].notna().all() else "the models fitted here"
            yield f"{fitted if len(ranked) > 1 else 'it'} ran untuned"
        return
    has_failed = ranked.index.isin(view.results.trials["model"]) & (ranked["trials"] == 0)
    if failed := [*ranked.index[has_failed]]:
        listed_models = join_names(failed, MAX_LISTED_MODELS)
        yield f"{listed_models} ran untuned, because every trial of a search failed"
    if not_searched := [name for name in untuned if name not in failed]:
        yield f"{join_names(not_searched, MAX_LISTED_MODELS)} ran untuned"


def _describe_unscored(view: LeaderboardView) -> Iterator[str]:
    """Yield a caveat if `HIGH_UNSCORED_FRACTION` or more of the test rows were not scored."""
    folds = view.manifest.folds
    counts = Counter[str]()
    for step in (step for fold in folds for step in fold.unscored):
        counts[step.reason] += step.rows
    test_row_count = max(sum(fold.held_out_rows for fold in folds), 1)
    if counts.total() >= HIGH_UNSCORED_FRACTION * test_row_count:
        reasons = [
            f"{format_percent(count / test_row_count)} because {reason}"
            for reason, count in counts.most_common()
        ]
        explanation = (
            f": {join_names(reasons)}" if reasons[1:] else f", because {next(iter(counts))}"
        )
        unscored_share = format_percent(counts.total() / test_row_count)
        yield f"{unscored_share} of the test rows were not scored{explanation}"
