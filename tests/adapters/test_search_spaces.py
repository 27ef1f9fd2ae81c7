"""A search varies only what the model reads: `when` is checked against real fits."""

from itertools import product
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
import pytest

import recarena
from builtin_models import ADAPTERS, FAST_PARAMS, build_model_case
from recarena_adapters import Epochs
from support import generate_ratings

# ALS's exact solver fails with more factors than items, and bayes_fm's defaults are slow.
SMALL_DATA_PARAMS = {
    "implicit.als": {"factors": 8, "regularization": 1.0},
    "native.bayes_fm": {"samples": 5},
    "native.tifu_knn": {"groups": 2},  # fewer than a user's baskets
    "lightgbm.gbdt": {"min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1.0},
}
PROBE_VALUES = {"train_batch_size": 16}  # its range starts above the number of users


@pytest.fixture(scope="module")
def data():
    """A data set with every input that a parameter may read: times, counts, attributes, words."""
    rows = generate_ratings(users=50, items=40, density=0.35)
    rows["time"] = 1_600_000_000 + rows.index % 3 * 86_400
    rows["count"] = 1 + rows.index % 4
    ids = np.arange(40)
    items = {
        "item": [f"i{n}" for n in ids],
        "genre": [f"g{n % 3}" for n in ids],
        "title": [f"{['Red', 'Blue'][n % 2]} {['Sky', 'Sea', 'Sun'][n // 2 % 3]} {n}" for n in ids],
    }
    return recarena.load(rows, items=pd.DataFrame(items))


def list_options(parameter):
    """List the values of a categorical parameter. Other parameters give an empty tuple."""
    if get_origin(parameter.annotation) is Literal:
        return get_args(parameter.annotation)
    return (True, False) if parameter.annotation is bool else ()


def list_variants(parameters):
    """List every combination of the parameters in `when` conditions, and each other option."""
    condition_names = sorted({name for parameter in parameters.values() for name in parameter.when})
    choices = (list_options(parameters[n]) or (parameters[n].default, 1) for n in condition_names)
    combinations = [dict(zip(condition_names, values, strict=True)) for values in product(*choices)]
    other_names = (name for name in parameters if name not in condition_names)
    single_options = [
        (name, value) for name in other_names for value in list_options(parameters[name])
    ]
    return combinations + [
        {n: value} for n, value in single_options if value != parameters[n].default
    ]


def list_probe_values(parameter):
    if values := list_options(parameter):
        return values
    if search := parameter.search:
        return search.low, search.low + 1 if isinstance(search, Epochs) else search.high
    return (2 * parameter.default if parameter.default else 1,)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        build_model_case(name)
        for name, cls in ADAPTERS.items()
        if any(p.search or p.when for p in cls.parameters.values())
    ],
)
def test_parameter_affects_fit_iff_condition_holds(data, name):
    parameters = ADAPTERS[name].parameters
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    defaults |= FAST_PARAMS.get(name, {}) | SMALL_DATA_PARAMS.get(name, {})

    def compute_scores(params):
        with recarena.model(name, **params).fit(data) as model:
            return model.recommend([f"u{n}" for n in range(50)], k=40, exclude_seen=False)["score"]

    mismatches = []
    for variant in list_variants(parameters):
        params = defaults | variant
        baseline_scores = compute_scores(params)
        for key, parameter in parameters.items():
            if parameter.search or parameter.when:
                values = (
                    [PROBE_VALUES[key]] if key in PROBE_VALUES else list_probe_values(parameter)
                )
                changes = ({key: v} for v in values if v != params[key])
                is_read = any(
                    not compute_scores(params | change).equals(baseline_scores)
                    for change in changes
                )
                is_condition_met = all(
                    params[other] in allowed_values
                    for other, allowed_values in parameter.when.items()
                )
                if is_read != is_condition_met:
                    mismatches.append((key, "ignored" if is_condition_met else "read", variant))
    assert not mismatches, "\n".join(map(str, mismatches))


def test_model_listing_shows_parameter_conditions(project):
    listing = " ".join(project.run_cli("models", "xlearn.fm").stdout.split())
    assert "from 0.02 to 0.2 (log) read only if opt is sgd or adagrad" in listing
