"""A seeded search. It replays exactly, so an interrupted one resumes through the cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from recarena.errors import ModelFailure
from recarena.evaluation.bootstrap import RatioStats
from recarena.tuning import sampler, stopping
from recarena.tuning.space import Params, SearchSpace

# Recorded with the results. Increment it whenever a seed would give different trials.
TUNER_VERSION = "gaussian-process 3"
MAX_STARTS = 3
MIN_START_DISTANCE = 0.12  # a fraction of a parameter's range
# These outcomes depend on the machine's load and free memory, not on the experiment alone.
RESOURCE_STATUSES = ("timeout", "out_of_memory", "skipped")


class Validation(NamedTuple):
    """A model's score on the validation rows, at a checkpoint or once its fit has ended."""

    epoch: int | None
    value: float
    seconds: float  # since the fit began
    sums: RatioStats | None = None
    near_time_limit: bool = False  # a refit on more rows might not end in time


# Called as `objective(params, checkpoints, callback)`. It fits the model, and passes each
# checkpoint's `Validation` to `callback`, until that returns False.
type Objective = Callable[[Params, tuple[int, ...], Callable[[Validation], bool]], object]


@dataclass(frozen=True)
class Trial:
    params: Params  # with its best number of epochs
    value: float = math.nan
    seconds: float = math.nan
    status: str = "ok"
    reason: str = ""
    curve: dict[int, float] = field(default_factory=dict)  # the validation value by epoch
    sums: RatioStats | None = None
    hit_resource_limit: bool = False  # whether a time or memory limit affected the trial


@dataclass(frozen=True)
class Search:
    trials: list[Trial]  # the first has the default parameters
    best_index: int  # an index into `trials`
    timed_out: bool  # whether `tune.seconds` ended the search early
    edge_params: list[str]  # parameters whose best value is the lowest or highest that was tried
    fixed_trial_count: int  # the number of leading trials that do not depend on the seed

    @property
    def has_failed(self) -> bool:
        """Whether no trial has a value, which leaves the model untuned."""
        return math.isnan(self.trials[self.best_index].value)

    @property
    def params(self) -> Params:
        return self.trials[self.best_index].params


def tune(
    space: SearchSpace,
    objective: Objective,
    *,
    sign: int,
    trials: int,
    seconds: float | None = None,
    starts: Sequence[Params] = (),
    seed: int = 0,
) -> Search:
    """Try the defaults, then `starts`, then the sampler's proposals.

    `sign` is 1 if higher values are better. A space with fewer points than `trials` ends sooner.
    """
    rng = np.random.default_rng(seed)
    fixed_params = [space.defaults, *_deduplicate_starts(space, starts)[:MAX_STARTS]]
    random_params = sampler.sample_latin_hypercube(space, MAX_STARTS + 1 - len(fixed_params), rng)
    initial_params = iter([*fixed_params, *random_params])
    trial_params: list[Params] = []  # as proposed: `Trial.params` also has the best epoch
    history: list[Trial] = []
    timed_out = False

    def iter_proposals() -> Iterator[Params]:
        """A generator, so that the sampler runs only once `initial_params` is exhausted."""
        if space.axes:
            objective_values = sign * np.array([trial.value for trial in history], float)
            yield from sampler.propose_params(space, trial_params, objective_values, rng)

    def choose_next_params() -> Params | None:
        candidates = chain(initial_params, iter_proposals(), space.iter_grid())
        return next((p for p in candidates if p not in trial_params and space.is_valid(p)), None)

    while (params := choose_next_params()) is not None and len(history) < trials:
        if seconds and np.nansum([trial.seconds for trial in history]) >= seconds:
            timed_out = True
            break
        incumbent = np.nanmax([-np.inf, *(sign * trial.value for trial in history)])
        trial_params.append(params)
        history.append(_run_trial(space, objective, params, sign, incumbent))
    scored = [index for index, trial in enumerate(history) if not math.isnan(trial.value)]
    best_index = max(scored, key=lambda index: sign * history[index].value, default=0)
    edge_params = space.find_edge_params(history[best_index].params, trial_params)
    if best_index == 0:  # a default at the end of its range does not show that it is too narrow
        edge_params = [name for name in edge_params if name not in space.axes]
    if params is None:  # the space is exhausted, so every seed runs the same trials
        fixed_trial_count = len(trial_params)
    else:
        fixed_trial_count = sum(point in fixed_params for point in trial_params)
    return Search(history, best_index, timed_out, edge_params, fixed_trial_count)


def _deduplicate_starts(space: SearchSpace, starts: Sequence[Params]) -> list[Params]:
    """Drop each start that is within `MIN_START_DISTANCE` of an earlier one on every axis."""
    distinct: list[Params] = []
    for params in starts:
        distances = (
            np.abs(space.encode(params) - space.encode(previous)).max() for previous in distinct
        )
        if all(distance > MIN_START_DISTANCE for distance in distances):
            distinct.append(params)
    return distinct


def _run_trial(
    space: SearchSpace, objective: Objective, params: Params, sign: int, incumbent: float
) -> Trial:
    """Run one trial. For an iterative model, one fit validates at each checkpoint.

    `incumbent` is the highest `sign * value` of the earlier trials.
    """
    epoch_param, epochs = space.epochs or ("", None)
    last_epoch = int(epochs.high) if epochs else 0
    # Run the defaults to their default epoch count, so that tuning never validates below them.
    min_epochs = (space.settings.get(epoch_param) or 0) if params == space.defaults else 0
    curve: dict[int, Validation] = {}

    def record_validation(validation: Validation) -> bool:
        if math.isnan(validation.value):
            raise ModelFailure("failed", "the metric has no value", seconds=validation.seconds)
        curve[validation.epoch or last_epoch] = validation
        if validation.epoch is None or validation.near_time_limit:
            return False
        objective_values = [sign * point.value for point in curve.values()]
        return validation.epoch < min_epochs or stopping.should_continue(
            [*curve], objective_values, last_epoch, incumbent
        )

    failure = None
    try:
        checkpoints = (
            stopping.list_checkpoints(epochs, space.settings[epoch_param]) if epochs else ()
        )
        objective(
            params | ({epoch_param: last_epoch} if epochs else {}), checkpoints, record_validation
        )
    except ModelFailure as error:
        if error.status == "unavailable":
            raise
        failure = error
    hit_limit = bool(failure and failure.status in RESOURCE_STATUSES)
    if failure and not curve:
        return Trial(
            params,
            math.nan,
            failure.seconds,
            failure.status,
            failure.reason,
            hit_resource_limit=hit_limit,
        )
    best_epoch = max(curve, key=lambda epoch: sign * curve[epoch].value)
    final_epoch = max(curve)
    trial = Trial(
        params, curve[best_epoch].value, curve[final_epoch].seconds, sums=curve[best_epoch].sums
    )
    if not epochs:
        return trial
    # If the model fails after a checkpoint, as by diverging, its earlier epochs still count.
    reason = f"after epoch {final_epoch}: {failure.reason}" if failure else ""
    is_pruned = (
        not failure and best_epoch == final_epoch < last_epoch and sign * trial.value < incumbent
    )
    return replace(
        trial,
        params=params | {epoch_param: best_epoch},
        status="pruned" if is_pruned else "ok",
        reason=reason,
        curve={epoch: point.value for epoch, point in curve.items()},
        hit_resource_limit=hit_limit or curve[final_epoch].near_time_limit,
    )
