"""The search itself, on objectives whose best values are known."""

import json
import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builtin_models import ADAPTERS
from recarena.errors import ModelFailure
from recarena.models import registry
from recarena.tuning import starts
from recarena.tuning.search import Validation, tune
from recarena.tuning.space import SearchSpace
from recarena_adapters import Choice, Epochs, Range, Size
from recarena_adapters.parameters import Parameter

MIXED_PARAMETERS = {
    "rate": Parameter(0.0, Range(1e-3, 0.5, log=True), annotation=float),
    "size": Parameter(None, Range(4, 50), at_least=1, annotation=int | None),
    "kind": Parameter("z", Choice("a", None, [1, 2])),
}
RATE_PARAMETER = {"rate": Parameter(0.1, Range(0.01, 0.5, log=True), annotation=float)}
ITERATIVE_PARAMETERS = {
    "rate": Parameter(0.01, Range(0.01, 0.5, log=True), annotation=float),
    "epochs": Parameter(7, Epochs(1, 400), annotation=int),
}


def make_space(parameters, **options):
    searched = {name: p.search for name, p in parameters.items() if p.search}
    return SearchSpace(
        searched, parameters, {n: p.default for n, p in parameters.items()}, **options
    )


def run_search(compute_loss, parameters=MIXED_PARAMETERS, trials=25, space=None, **options):
    """Minimise `compute_loss(params)`. An epoch, or a fit without epochs, takes a second."""

    def objective(params, checkpoints, report):
        for epoch in checkpoints:
            if not report(Validation(epoch, compute_loss(params | {"epochs": epoch}), epoch)):
                return
        report(Validation(None, compute_loss(params), params.get("epochs", 1)))

    return tune(space or make_space(parameters), objective, sign=-1, trials=trials, **options)


def compute_rate_loss(params, best=0.03):
    return abs(math.log10((params["rate"] or 1e-9) / best))


@pytest.fixture(scope="module")
def mixed_search():
    return run_search(compute_rate_loss)


def test_search_starts_from_defaults(mixed_search):
    assert mixed_search.trials[0].params == {"rate": 0.0, "size": None, "kind": "z"}


def test_search_finds_minimum(mixed_search):
    assert len(mixed_search.trials) == 25
    assert 0.025 < mixed_search.params["rate"] < 0.036
    assert isinstance(mixed_search.params["size"], int)
    assert "rate" not in mixed_search.edge_params


def test_search_is_determined_by_seed(mixed_search):
    assert mixed_search == run_search(compute_rate_loss) != run_search(compute_rate_loss, seed=1)


def test_search_beats_random_with_twice_the_trials():
    parameters = {name: Parameter(0.0, Range(0, 1), annotation=float) for name in "abc"}
    guided = []
    random = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        best = rng.uniform(0.2, 0.8, 3)
        weights = np.array([3, 1, 0.3])
        search = run_search(
            lambda p: weights @ ([*p.values()] - best) ** 2,  # noqa: B023
            parameters,
            15,
            seed=seed,
        )
        guided.append(search.trials[search.best_index].value)
        random.append(((rng.random((30, 3)) - best) ** 2 @ weights).min())
    assert np.mean(guided) < np.mean(random)


def test_declared_range_widens():
    search = run_search(partial(compute_rate_loss, best=0.002), RATE_PARAMETER, 12)
    assert search.params["rate"] == pytest.approx(0.002, rel=0.2)
    assert search.edge_params == []


def test_strict_range_does_not_widen():
    space = make_space(RATE_PARAMETER, strict_names={"rate"})
    search = run_search(partial(compute_rate_loss, best=0.002), trials=12, space=space)
    assert search.params["rate"] == 0.01
    assert search.edge_params == ["rate"]


@given(st.sampled_from([1, -1]), st.integers(0, 5))
def test_widening_respects_parameter_bounds(sign, seed):
    parameters = {
        "share": Parameter(0.5, Range(0.2, 0.9), annotation=float),
        "size": Parameter(8, Range(4, 64, log=True), at_least=3, annotation=int),
    }
    search = run_search(
        lambda p: sign * (p["share"] + math.log(p["size"])), parameters, 9, seed=seed
    )
    assert all(0 <= t.params["share"] <= 1 and 3 <= t.params["size"] <= 200 for t in search.trials)
    assert not 4 <= search.params["size"] <= 64


def test_search_tries_only_distinct_valid_params():
    parameters = {
        "kind": Parameter("a", Choice("a", "b")),
        "size": Parameter(1, Choice(1, 2, 3), when={"kind": ("b",)}),
    }
    space = make_space(parameters, is_valid=lambda params: params.get("size") != 3)
    search = run_search(lambda params: params.get("size", 5), space=space)
    trial_values = sorted([*trial.params.values()] for trial in search.trials)
    assert (trial_values, search.timed_out) == ([["a"], ["b", 1], ["b", 2]], False)


def compute_loss_or_diverge(params):
    if params["rate"] > 0.03:
        raise ModelFailure("failed", "diverged")
    return 1.0


def test_failed_trials_count_against_budget():
    search = run_search(compute_loss_or_diverge)
    assert len(search.trials) == 25
    assert {trial.status for trial in search.trials} == {"ok", "failed"}


def test_tie_selects_defaults():
    assert run_search(compute_loss_or_diverge).best_index == 0
    assert run_search(lambda _: math.nan, trials=6).best_index == 0


def test_time_limit_ends_search():
    search = run_search(compute_rate_loss, seconds=3.5)
    assert (len(search.trials), search.timed_out) == (4, True)
    assert not run_search(compute_rate_loss, seconds=1000).timed_out


def compute_overfitting_loss(params):
    """Best after 2 / rate epochs, and best of all at a rate of 0.1."""
    return (
        1
        + math.log(params["epochs"] * params["rate"] / 2) ** 2 / 20
        + compute_rate_loss(params, 0.1) / 2
    )


def test_single_fit_finds_best_epoch():
    search = run_search(compute_overfitting_loss, ITERATIVE_PARAMETERS, 10)
    best = search.trials[search.best_index]
    assert search.params == pytest.approx({"rate": 0.1, "epochs": 20}, rel=0.3)
    assert best.value == min(best.curve.values()) == best.curve[search.params["epochs"]]
    assert max(best.curve) < 2 * search.params["epochs"]
    assert search.trials[0].curve[7] == compute_overfitting_loss({"rate": 0.01, "epochs": 7})


def test_poor_trial_is_pruned():
    search = run_search(
        compute_overfitting_loss, ITERATIVE_PARAMETERS, 3, starts=[{"rate": 0.1}, {"rate": 0.005}]
    )
    assert [trial.status for trial in search.trials] == ["ok", "ok", "pruned"]
    assert max(search.trials[2].curve) < 100


def test_late_divergence_keeps_earlier_epochs():
    def compute_loss(params):
        if params["epochs"] > 10:
            raise ModelFailure("failed", "diverged")
        return 1 / params["epochs"]

    (trial,) = run_search(compute_loss, ITERATIVE_PARAMETERS, 1).trials
    assert (trial.status, trial.params["epochs"]) == ("ok", 10)
    assert trial.reason == "after epoch 10: diverged"


def test_starts_scale_from_nearest_data_set():
    points = [
        {"size": [9000, 9000, 900_000], "params": {"rate": 0.2, "size": 40, "kind": None}},
        {"size": [100, 100, 1000], "params": {"rate": 0.01, "size": 5, "kind": "a"}},
    ]
    entry = {"powers": {"size": 0.5}, "points": points}
    first, _ = starts.transfer_params(entry, Size(200, 200, 4000), make_space(MIXED_PARAMETERS))
    assert first == {"rate": 0.01, "size": 10, "kind": "a"}


def test_integer_start_is_capped_at_declared_range():
    point = {"size": [100, 100, 1000], "params": {"rate": 0.01, "size": 40, "kind": "a"}}
    entry = {"powers": {"size": 1}, "points": [point]}
    (start,) = starts.transfer_params(entry, Size(200, 200, 4000), make_space(MIXED_PARAMETERS))
    assert start["size"] == 50


def test_start_exponents_come_from_wide_size_range():
    for entry in json.loads(starts.STARTS_PATH.read_text()).values():
        rows = [point["size"][-1] for point in entry["points"]]
        assert not entry["powers"] or max(rows) >= 10 * min(rows)


# Learning starting points for these models would take hours.
MODELS_WITHOUT_STARTS = {name for name, cls in ADAPTERS.items() if cls._scores_need_library} | {
    "cornac.bivae"
}


@pytest.mark.parametrize("name", sorted(ADAPTERS.keys() - MODELS_WITHOUT_STARTS))
def test_built_in_starts_lie_in_search_space(name):
    adapter = registry.find(name)
    space = make_space(adapter.parameters)
    for kind in {"top-k", adapter.learns_from} - {"likes"}:
        points = starts.list_starting_points(name, kind, Size(1000, 1000, 50_000), space)
        assert bool(points) == bool(space.axes)
        assert all(adapter.validate_params(params) == params for params in points)


@given(st.integers(1, 9), st.integers(1, 30))
def test_linear_range_widens_to_exactly_zero(low, width):
    penalty = Parameter(1.0, Range(low / 10, (low + width) / 10), 0, annotation=float)
    search = run_search(lambda params: params["penalty"], {"penalty": penalty}, 12)
    assert search.params["penalty"] in (0, pytest.approx((low - width) / 10))
    assert search.params["penalty"] >= 0


@pytest.mark.parametrize("seed", range(4))
def test_small_strict_space_is_exhausted(seed):
    parameters = {name: Parameter(0, Choice(1, 2, 3)) for name in "abc"}
    space = make_space(parameters, strict_names=parameters)
    search = run_search(lambda params: sum(params.values()), space=space, trials=27, seed=seed)
    assert len(search.trials) == search.fixed_trial_count == 27
    assert search.params == {"a": 1, "b": 1, "c": 1}


def test_epoch_range_extends_to_default():
    search = run_search(lambda p: 1 / p["epochs"], {"epochs": Parameter(4, Epochs(1, 2))})
    assert (search.params, search.edge_params) == ({"epochs": 4}, ["epochs"])
