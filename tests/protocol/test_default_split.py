"""`run` and `compare` choose the same split for an unrated log with times."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.config.plan import load_plan
from recarena.experiment.autoconfig import choose_experiment
from recarena.experiment.prepare import prepare_experiment

WINDOWS = {"method": "temporal", "windows": 4, "days": 7}


def generate_log(row_count=12_000):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user": rng.integers(200, size=row_count),
            "item": rng.integers(500, size=row_count),
            "time": 1_704_067_200 + rng.integers(100 * 86_400, size=row_count),
        }
    )


def prepare_run(rows, **keys):
    rows.to_csv("log.csv", index=False)
    plan = load_plan({"dataset": "log.csv", "models": ["native.popular"]} | keys)
    return prepare_experiment(plan).experiment


UNIQUE_PAIRS = generate_log().drop_duplicates(["user", "item"])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (generate_log(), WINDOWS),
        (UNIQUE_PAIRS, {"method": "temporal"}),
        (pd.concat([UNIQUE_PAIRS, UNIQUE_PAIRS[::5]]), {"method": "temporal"}),
    ],
    ids=["repeats", "no repeats", "duplicates"],
)
def test_timed_log_gets_the_split_of_compare(project, rows, expected):
    experiment = prepare_run(rows)
    compared = choose_experiment(recarena.load("log.csv"), ["native.popular"], trials=2).experiment
    assert experiment.split == compared.split == expected
    assert experiment.filter == compared.filter


def test_timed_clicks_are_split_by_time(project):
    rows = generate_log().assign(label=np.resize([0, 1], 12_000))
    dataset = {"path": "log.csv", "columns": {"label": "label"}}
    assert prepare_run(rows, dataset=dataset, models=["native.bias"]).split["method"] == "temporal"


@pytest.mark.parametrize(
    "rows",
    [generate_log().drop(columns="time"), generate_log().assign(rating=np.resize([1, 5], 12_000))],
    ids=["untimed", "rated"],
)
def test_other_data_keeps_the_random_holdout(project, rows):
    assert prepare_run(rows).split == {"method": "holdout", "share": 0.2}


def test_default_split_keeps_explicit_settings(project):
    experiment = prepare_run(generate_log(), filter={"min_user": 1}, repeat_items=True)
    assert (experiment.split, experiment.filter.min_user) == (WINDOWS, 1)
    assert experiment.repeat_items


def test_repeat_items_is_refused_if_the_default_split_is_random(project):
    with pytest.raises(recarena.InputError, match="tests no repeat"):
        prepare_run(generate_log().drop(columns="time"), repeat_items=True)
