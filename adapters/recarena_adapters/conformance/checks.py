"""The conformance checks."""

import tempfile
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from recarena_adapters._ranking.query import Histories, Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.view import build_model_view
from recarena_adapters.base import Adapter, ModelError, Unsuited
from recarena_adapters.conformance.fitted import SEED, FittedCase, Nonconforming, score_dense
from recarena_adapters.conformance.synthetic import LARGE, MEDIUM, SMALL, SyntheticData
from recarena_adapters.parameters import find_epoch_parameters

Factory = Callable[[], Adapter]
Check = Callable[[Factory], None]

TOLERANCE = 1e-4  # relative to the largest score; allows for float32 and six printed digits
# Random scores have an AUC of 0.5 +/- 0.05 if all users share one ranking, and +/- 0.01 otherwise.
MIN_SHARED_AUC = 0.8
MIN_PERSONAL_AUC = 0.6
MIN_USERS_ABOVE_CHANCE = 0.9  # the fraction of users whose AUC must exceed 0.5
MIN_PERSONAL_VARIANCE = 0.2  # as a fraction of within-user variance; 0.7 in the synthetic data
MAX_RMSE_RATIO = 0.95  # relative to the error of always predicting the mean rating
MIN_NEXT_ITEM_ACCURACY = 0.8  # a model that ignores the order of a history reaches 0.5
FOLD_IN_K = 10
MIN_FOLD_IN_OVERLAP = 0.4
ID_MAPPING_HINT = "check that the library's internal ids are mapped back to train's ids"

CHECKS: dict[str, Check] = {}


class NotApplicable(Exception):
    """The check does not apply to this adapter. The message says why."""


def _register_check(title: str) -> Callable[[Check], Check]:
    """Add a check to `CHECKS`, converting `Unsuited` and `ModelError` to the suite's exceptions."""

    def register(check: Check) -> Check:
        def run_check(create_adapter: Factory) -> None:
            try:
                check(create_adapter)
            except Unsuited as error:
                raise NotApplicable(str(error)) from error
            except ModelError as error:
                raise Nonconforming(f"the model fails on this check's data: {error}") from error

        CHECKS[title] = run_check
        return check

    return register


@_register_check("scores equal the library's own")
def _check_library_scores(create_adapter: Factory) -> None:
    reason = "it has no library_scores(pairs) to compare with"
    adapter = create_adapter()
    if type(adapter).library_scores is Adapter.library_scores:
        raise NotApplicable(reason)
    data = SyntheticData.generate(MEDIUM)
    fitted = FittedCase(adapter, data.drop_times() if adapter.learns_from == "ratings" else data)
    pairs = fitted.sample_pairs()
    expected = adapter.library_scores(pairs)
    if expected is None:
        raise NotApplicable(reason)
    hint = "check the formula, the ids, and that NaN marks just what the library cannot score"
    scores = fitted.score_in_adapter_ids()[pairs.users, pairs.items]
    _require_equal(scores, expected, "score() and the library", hint)
    if fitted.predicts_ratings:
        _require_equal(adapter.predict(pairs), expected, "predict() and the library", hint)


@_register_check("predict agrees with score")
def _check_predict_matches_score(create_adapter: Factory) -> None:
    adapter = create_adapter()
    if adapter.learns_from != "ratings":
        raise NotApplicable('its `learns_from` is not "ratings"')
    fitted = FittedCase(adapter, SyntheticData.generate(SMALL).drop_times())
    pairs = fitted.sample_pairs()
    _require_equal(
        adapter.predict(pairs),
        fitted.score_in_adapter_ids()[pairs.users, pairs.items],
        "predict() and score()",
        "return the same unclipped value from both, for pairs in any order",
    )


@_register_check("a batch equals single calls")
def _check_batch_invariance(create_adapter: Factory) -> None:
    fitted = FittedCase(create_adapter(), SyntheticData.generate(SMALL))
    users = np.random.default_rng(0).permutation(fitted.view.train.n_users).astype(np.int32)
    single_scores = np.vstack([score_dense(fitted.adapter, user) for user in users[:, None]])
    hint = "a user's scores must not depend on who else is in the batch, or on earlier calls"
    _require_equal(
        score_dense(fitted.adapter, users), single_scores, "a batch and single calls", hint
    )
    _require_equal(
        fitted.score_in_adapter_ids()[users], single_scores, "a sorted batch and single calls", hint
    )


@_register_check("the same seed repeats")
def _check_determinism(create_adapter: Factory) -> None:
    if not create_adapter().repeats(threads=1):
        raise NotApplicable("its repeats(threads=1) returns False")
    first, second = (
        FittedCase(create_adapter(), SyntheticData.generate(SMALL)).score_in_adapter_ids()
        for _ in range(2)
    )
    _require_equal(
        first, second, "two fits", "seed every random generator with train.seed", tolerance=1e-6
    )


@_register_check("stopping early equals fewer epochs")
def _check_early_stopping(create_adapter: Factory) -> None:
    longer, shorter = create_adapter(), create_adapter()
    epoch_params = find_epoch_parameters(longer.parameters)
    if not epoch_params:
        raise NotApplicable("it has no parameter that is searched by Epochs")
    setattr(longer, epoch_params[0], 4)
    setattr(shorter, epoch_params[0], 3)
    data = SyntheticData.generate(SMALL)
    scores_by_epoch: dict[int, np.ndarray] = {}
    expected = FittedCase(shorter, data).score_in_adapter_ids()
    users = np.arange(len(expected), dtype=np.int32)
    scorer = Scorer(longer, data.train_data(), SEED)
    scorer.fit(range(9), lambda epoch: scores_by_epoch.update({epoch: score_dense(longer, users)}))
    if len(scores_by_epoch) != 4:
        raise Nonconforming(
            f"it calls end_epoch() {len(scores_by_epoch)} times in 4 epochs: call it once in each"
        )
    if longer.repeats(threads=1):
        hint = f"neither {epoch_params[0]} nor scoring may change the course of training"
        _require_equal(scores_by_epoch[3], expected, "the third of 4 epochs and a fit of 3", hint)


@_register_check("a saved model gives the same lists")
def _check_save_and_load(create_adapter: Factory) -> None:
    from recarena_adapters._saving import snapshot

    fitted = FittedCase(create_adapter(), SyntheticData.generate(SMALL))
    users = np.arange(SMALL[0])
    with tempfile.TemporaryDirectory() as directory:
        snapshot.save(fitted.scorer, Path(directory))
        loaded = snapshot.load(Path(directory), type(fitted.adapter))
        lists = loaded.recommend(Query(users, SMALL[1]))
    assert lists
    hint = "scoring must read only the model's own attributes, and be deterministic"
    expected = fitted.recommend(Query(users, SMALL[1])).scores
    _require_equal(lists.scores, expected, "the saved and the fitted model", hint)


@_register_check("a user's own history gives nearly their scores")
def _check_fold_in(create_adapter: Factory) -> None:
    adapter = create_adapter()
    if adapter.by_chance:
        raise NotApplicable("it sets `by_chance`")
    fitted = FittedCase(adapter, SyntheticData.generate(MEDIUM))
    query = Query(np.arange(len(fitted.data.seen)), FOLD_IN_K)
    folded = fitted.scorer.recommend(replace(query, histories=Histories(fitted.scorer.train_data)))
    if folded is None:
        raise NotApplicable("it has no fold_in(histories)")
    trained = fitted.recommend(query)
    overlap = (trained.items[:, :, None] == folded.items[:, None, :]).any(axis=2).mean()
    if overlap < MIN_FOLD_IN_OVERLAP:
        raise Nonconforming(
            f"folding in a user's training history reproduces {overlap:.0%} of their top "
            f"{FOLD_IN_K} items ({MIN_FOLD_IN_OVERLAP:.0%} is needed): override user_vectors or "
            "fold_in with the model's own update rule"
        )


@_register_check("fit leaves its input unchanged")
def _check_input_unchanged(create_adapter: Factory) -> None:
    adapter = create_adapter()
    train = build_model_view(
        adapter, SyntheticData.generate(SMALL).train_data(), SEED, threads=1
    ).train
    before = deepcopy(train)
    adapter.fit(train)
    for (name, old), new in zip(asdict(before).items(), asdict(train).values(), strict=True):
        try:
            np.testing.assert_equal(new, old)
        except AssertionError:
            raise Nonconforming(f"fit() changed train.{name}: work on a copy") from None


@_register_check("planted structure is found")
def _check_planted_structure(create_adapter: Factory) -> None:
    adapter = create_adapter()
    if adapter.by_chance:
        raise NotApplicable("it sets `by_chance`")
    # Weakly regularised defaults, such as ALS's and EASE's, overfit a data set below `LARGE`.
    fitted = FittedCase(
        adapter, SyntheticData.generate(LARGE if adapter.learns_from == "likes" else MEDIUM)
    )
    data = fitted.data
    scores = fitted.score_in_data_ids()
    # Mask the training pairs, so that only recommending a user's history is not personalisation.
    if _is_personalised(np.where(data.seen, np.nan, scores)):
        same_group = data.user_groups[:, None] == data.item_groups
        description = "the items of a user's own group"
        _require_auc(scores, same_group, ~data.seen, description, MIN_PERSONAL_AUC)
    else:
        description = "the items with the most positives"
        _require_auc(scores, data.good_items, ~data.seen, description, MIN_SHARED_AUC)
    _require_better_than_mean(fitted)


@_register_check("a planted Markov chain is followed")
def _check_markov_chain(create_adapter: Factory) -> None:
    adapter = create_adapter()
    if adapter.family != "sequential":
        raise NotApplicable('its `family` is not "sequential"')
    data, successors = SyntheticData.generate_markov_chain()
    fitted = FittedCase(adapter, data)
    top_items = fitted.recommend(Query(np.arange(len(successors)), 1)).items[:, 0]
    accuracy = np.mean(top_items == successors)
    if accuracy < MIN_NEXT_ITEM_ACCURACY:
        raise Nonconforming(
            f"it puts the next item first for {accuracy:.0%} of users "
            f"({MIN_NEXT_ITEM_ACCURACY:.0%} is needed): a history is oldest first, and ends with "
            f"the latest item; {ID_MAPPING_HINT}"
        )


@_register_check("cold users and items")
def _check_cold_ids(create_adapter: Factory) -> None:
    adapter = create_adapter()
    data = SyntheticData.generate(MEDIUM if adapter.scores_cold else SMALL)
    cold_users, cold_items = (np.arange(count) % 8 == 0 for count in data.seen.shape)
    cold = cold_users[:, None] | cold_items
    fitted = FittedCase(adapter, replace(data, seen=data.seen & ~cold))
    if fitted.predicts_ratings:
        fitted.predict_masked(cold)  # fails if any is infinite
    if not adapter.scores_cold:
        return
    scores = fitted.score_in_data_ids()
    new_items = ~cold_users[:, None] & cold_items
    if np.isnan(scores[cold]).all():
        raise Nonconforming("it sets scores_cold, but scores no id that has only features")
    if _is_personalised(scores) and not np.isnan(scores[new_items]).all():
        same_group = data.user_groups[:, None] == data.item_groups
        description = "the cold items whose features name a user's own group"
        _require_auc(scores, same_group, new_items, description, MIN_PERSONAL_AUC)


@_register_check("half stars")
def _check_half_stars(create_adapter: Factory) -> None:
    data = SyntheticData.generate(SMALL)
    if not FittedCase(create_adapter(), replace(data, scale=(0.5, 5), step=0.5)).predicts_ratings:
        return
    integers, halves = (
        FittedCase(create_adapter(), replace(data, scale=scale)).predict_masked(~data.seen)
        for scale in ((1, 4), (1.5, 4.5))
    )
    shift = np.nanmean(halves - integers)
    if shift < 0.25:
        raise Nonconforming(
            f"adding 0.5 to every rating shifts its predictions by {shift:.2f}: "
            "check that ratings are not truncated to integers"
        )


@_register_check("a user with one row")
def _check_single_row_user(create_adapter: Factory) -> None:
    data = SyntheticData.generate(SMALL)
    seen = data.seen.copy()
    seen[0] = np.arange(SMALL[1]) == data.utilities[0].argmax()
    fitted = FittedCase(create_adapter(), replace(data, seen=seen))
    if not fitted.predicts_ratings:
        return
    low, high = data.scale
    predictions = fitted.predict_masked(~seen & (np.arange(SMALL[0]) == 0)[:, None])
    if (np.abs(predictions - (low + high) / 2) > 2 * (high - low)).any():
        raise Nonconforming(
            f"that user's predictions reach {np.nanmax(np.abs(predictions)):.3g} on a scale of "
            f"{low} to {high}: regularise the fit, or return NaN"
        )


@_register_check("a 1-10 scale with unrated rows")
def _check_unrated_rows(create_adapter: Factory) -> None:
    adapter = create_adapter()
    data = SyntheticData.generate(MEDIUM if adapter.learns_from == "ratings" else SMALL)
    unrated = np.random.default_rng(1).random(data.seen.shape) < 0.4
    fitted = FittedCase(adapter, replace(data, scale=(1, 10), unrated=unrated))
    if np.isnan(fitted.score_in_adapter_ids()).all(axis=1).mean() > 0.5:
        raise Nonconforming(
            "most users' scores are NaN: train.ratings is NaN for an unrated positive"
        )
    _require_better_than_mean(fitted)


def _require_equal(
    actual: np.ndarray,
    expected: np.ndarray,
    description: str,
    hint: str,
    tolerance: float = TOLERANCE,
) -> None:
    """Raise `Nonconforming` on a mismatch. `tolerance` is relative to the largest of `actual`."""
    if np.shape(actual) != np.shape(expected):
        raise Nonconforming(
            f"{description} differ in shape: {np.shape(actual)} and {np.shape(expected)}"
        )
    actual, expected = np.ravel(actual), np.ravel(expected)
    largest = np.abs(actual[np.isfinite(actual)]).max(initial=0)
    mismatches = ~np.isclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=True)
    if mismatches.any():
        raise Nonconforming(
            f"{description} differ on {mismatches.sum()} of {mismatches.size} pairs, such as "
            f"{actual[mismatches][0]:.6g} against {expected[mismatches][0]:.6g}: {hint}"
        )


def _is_personalised(scores: np.ndarray) -> bool:
    """Return whether much variance remains after removing each user's and each item's mean."""
    centred = np.ma.masked_invalid(scores).anom(axis=1)
    return bool(centred.anom(axis=0).var() > MIN_PERSONAL_VARIANCE * centred.var())


def _require_auc(
    scores: np.ndarray,
    relevant: np.ndarray,
    candidates: np.ndarray,
    description: str,
    min_auc: float,
) -> None:
    """Check each user's AUC of `relevant` against other items, within the `candidates` mask."""
    filled_scores = np.where(
        np.isnan(scores), -np.inf, scores
    )  # as in top-k, unscored items come last
    aucs = []
    for row, is_relevant, is_other in zip(
        filled_scores, candidates & relevant, candidates & ~relevant, strict=True
    ):
        relevant_scores = row[is_relevant, None]
        other_scores = row[is_other]
        if relevant_scores.size and other_scores.size:
            aucs.append(
                ((relevant_scores > other_scores).mean() + (relevant_scores >= other_scores).mean())
                / 2
            )
    auc = np.mean(aucs)
    share_above_chance = np.mean(np.greater(aucs, 0.5))
    if auc < min_auc or share_above_chance < MIN_USERS_ABOVE_CHANCE:
        raise Nonconforming(
            f"its AUC for {description} is {auc:.2f} ({min_auc} is needed), and exceeds 0.5 for "
            f"{share_above_chance:.0%} of users ({MIN_USERS_ABOVE_CHANCE:.0%} is needed): "
            f"higher must mean better; {ID_MAPPING_HINT}"
        )


def _require_better_than_mean(fitted: FittedCase) -> None:
    if not fitted.predicts_ratings or fitted.adapter.by_chance:
        return
    data = fitted.data
    true_ratings = data.ratings[~data.seen]
    mean = data.ratings[data.seen].mean()
    predictions = np.nan_to_num(fitted.predict_masked(~data.seen), nan=mean).clip(*data.scale)
    error, mean_error = (
        np.sqrt(np.mean((predicted - true_ratings) ** 2)) for predicted in (predictions, mean)
    )
    if error > MAX_RMSE_RATIO * mean_error:
        raise Nonconforming(
            f"its RMSE is {error:.2f}, and the mean rating's is {mean_error:.2f}: predict on the "
            f"scale of train.ratings, with any mean added back; {ID_MAPPING_HINT}"
        )
