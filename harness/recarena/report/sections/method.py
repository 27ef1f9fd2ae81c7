"""The method, as a paragraph for a paper."""

from collections.abc import Iterator

from recarena._utils.text import format_count, join_names
from recarena.report.view import LeaderboardView

DROPPED_PREFIX = "dropped: "


def describe_method(view: LeaderboardView) -> str:
    return " ".join(list_method_sentences(view))


def list_method_sentences(view: LeaderboardView) -> list[str]:
    """List the sentences of the method. The first names the data set."""
    describers = (
        _describe_data,
        _describe_scoring,
        _describe_tuning,
        _describe_statistics,
        _describe_timing,
        _iter_notes,
    )
    return [sentence for describe in describers for sentence in describe(view)]


def describe_split(view: LeaderboardView) -> str:
    period = f", with test rows from {view.test_period}" if view.test_period else ""
    return view.manifest.split.description + period


def _describe_data(view: LeaderboardView) -> Iterator[str]:
    manifest = view.manifest
    row_filter = view.settings.filter
    data = manifest.data
    yield (
        f"We evaluated {format_count(len(view.ranked), 'model')} on {data.name} "
        f"({data.interactions:,} interactions of {data.users:,} users with {data.items:,} items) "
        f"with recarena {manifest.recarena}, by {describe_split(view)} "
        f"(seed {view.settings.seed})."
    )
    if "not the original" in data.edition:
        yield f"The data was {data.edition}."
    if benchmark := manifest.benchmark:
        yield f"The files, split and candidates are those of the benchmark {benchmark.name}."
        if manifest.experiment.get("dataset"):
            yield "Models could also use a side table that is no part of that benchmark."
    drop_steps = [step for step in data.steps if step.reason.startswith(DROPPED_PREFIX)]
    reasons = [f"{step.rows:,} ({step.reason.removeprefix(DROPPED_PREFIX)})" for step in drop_steps]
    if reasons:
        yield f"Of {data.input_rows:,} rows, we dropped {join_names(reasons)}."
    min_counts = {"users": row_filter.min_user, "items": row_filter.min_item}
    rules = []
    if row_filter.rated_only:
        rules.append("rated interactions")
    if row_filter.min_rating is not None:
        rules.append(f"ratings of at least {row_filter.min_rating:g}")
    rules += [
        f"{entity} with at least {count} interactions"
        for entity, count in min_counts.items()
        if count > 1
    ]
    if rules:
        counts_training_rows = manifest.split.filters_training and max(min_counts.values()) > 1
        scope = ", counted in the training rows" if counts_training_rows else ""
        yield f"We kept only {join_names(rules)}{scope}."
    if unscored_reasons := {step.reason for fold in manifest.folds for step in fold.unscored}:
        yield f"Test rows were not scored where {' or where '.join(sorted(unscored_reasons))}."
    if precomputed_models := [model.name for model in manifest.models if not model.model]:
        yield (
            f"The output of {join_names(precomputed_models)} came from files, so what follows "
            "holds for its scoring but not for its training, tuning or timing."
        )


def _describe_scoring(view: LeaderboardView) -> Iterator[str]:
    data = view.manifest.data
    folds = view.manifest.folds
    settings = view.settings
    has_rating_metrics = any(metric.of_ratings for metric in view.metrics)
    has_top_k_metrics = not all(metric.of_ratings for metric in view.metrics)
    if has_top_k_metrics:
        if thresholds := view.positive_thresholds:
            unrated_clause = ", or no rating," if data.ratings < data.interactions else ""
            training_rows = (
                "every training row" if settings.train_on == "all" else "the training positives"
            )
            yield (
                f"A rating of at least {' or '.join(thresholds)}{unrated_clause} is a positive; "
                "rating models learn from the training ratings, and the others from "
                f"{training_rows}."
            )
        elif data.targets:
            yield (
                "Models learn from all weighted events, and only "
                f"{join_names(data.targets)} counts "
                "as a test positive, or as having had an item."
            )
        else:
            yield "Every interaction is a positive."
        if unweighted := view.unweighted_models:
            yield f"These use no weights, so count every event alike: {join_names(unweighted)}."
        has_cold_items = view.manifest.split.cold == "items"
        items = "held-out items" if has_cold_items else "items with a training row"
        items += " that are among the given candidates" if settings.candidates.items else ""
        seen_items_rule = "including" if settings.repeat_items else "except"
        ranked_items = (
            f"all {items}, {seen_items_rule} those that the user has had, with no sampled negatives"
        )
        if view.negatives_description:
            ranked_items = (
                f"only the test items and {view.negatives_description}, the same for every model"
            )
        yield (
            f"Top-k lists rank {ranked_items}, and are evaluated against the user's test "
            "positives with binary gain; users with no test positive are left out."
        )
    if data.context or data.clicks:
        yield "Each row is an observation, so one user and item may have rows on both sides."
    if data.context:
        without_context = view.models_without_context
        exceptions = f", but not to {join_names(without_context)}" if without_context else ""
        yield f"The context ({join_names(data.context)}) was given to the models{exceptions}."
    if data.clicks:
        yield "Models predict the probability that a test row's label is 1."
    elif has_rating_metrics:
        yield "Rating errors pool all rated test rows, with predictions clipped to the scale."
    fallbacks = []
    if has_top_k_metrics:
        fallbacks.append("popularity for top-k lists")
    if has_rating_metrics:
        fallbacks.append("the training click rate" if data.clicks else "damped biases for ratings")
    yield (
        "All models are scored on the same rows and users: where one cannot score, a shared "
        f"fallback does ({', '.join(fallbacks)})."
    )
    if len(folds) > 1:
        yield f"Values are means over the {len(folds)} folds."


def _describe_tuning(view: LeaderboardView) -> Iterator[str]:
    tune = view.settings.tune
    refit = view.settings.refit
    if not refit:
        yield (
            "No model was trained on the validation rows, which count as seen at test time; in a "
            "split by time they are also input to the models that can take a newer history."
        )
    if view.untuned_note:
        yield view.untuned_note
    if not tune or view.tuned.empty:
        return
    time_limit = f" or {tune.seconds:g} s, whichever ended first" if tune.seconds else ""
    objectives = dict.fromkeys([view.rank_by_metric.name, *view.results.trials["objective"]])
    refit_clause = ", and then refitted on all of the training rows" if refit else ""
    subject = "Each other model" if view.untuned_note else "Each model"
    sentence = (
        f"{subject} with parameters to search was tuned for "
        f"{' and separately for '.join(objectives)} (tuner: {view.manifest.tuner}), "
        "starting from its defaults, for up to "
        f"{format_count(tune.trials, 'trial')}{time_limit}, on "
        f"validation rows split from each fold's training rows{refit_clause}."
    )
    if len(view.results.curves):
        sentence += " Early stopping chose the iterative models' epochs."
    yield sentence


def _describe_statistics(view: LeaderboardView) -> Iterator[str]:
    manifest = view.manifest
    if not view.has_intervals:
        return
    resampled_units = "users and items" if view.manifest.split.cold == "items" else "users"
    if not manifest.data.users:
        resampled_units = "rows"
    yield (
        f"The 95% intervals and paired two-sided tests use Student's t, with standard errors from "
        f"{manifest.resamples:,} bootstrap resamples of the evaluated {resampled_units}; the "
        "tests are at the 5% level after Holm's correction over all pairs of models, for each "
        "metric."
    )
    if manifest.split.has_windows:
        yield "The standard errors include the variance between windows."
    if manifest.seeds > 1:
        yield f"Values are means over {manifest.seeds} seeds, whose variance they include."
    if view.results.fits["replicate"].any():
        yield (
            "The standard errors include the variance from the search and the fit, estimated by "
            "refitting, with other seeds, the trials that win on resampled validation data."
        )
    if view.inference_caveat:
        yield view.inference_caveat


def _iter_notes(view: LeaderboardView) -> Iterator[str]:
    """Yield the experiment's `notes`."""
    yield from view.settings.notes


def _describe_timing(view: LeaderboardView) -> Iterator[str]:
    if view.ranked["seconds"].notna().any():
        threads = format_count(view.manifest.threads, "thread")
        yield f"Times are for one fit on {threads}, without tuning, imports or compilation."
