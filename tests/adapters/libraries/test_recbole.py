"""RecBole's defaults, the keys of `config`, and the models that RecBole gets wrong."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import recarena
from recarena.config.plan import load_plan
from recarena.execution.environments import resolve_environment
from recarena.models import registry
from support import generate_ratings

NAMES = [name for name in registry.CLASSES if name.startswith("recbole.")]


@pytest.fixture(scope="module")
def package_directory():
    environment = resolve_environment(registry.find("recbole.BPR").build_environment_spec())
    (directory,) = Path(environment.python).parents[1].glob("lib/*/site-packages/recbole")
    return directory


def read_defaults(package_directory, name):
    defaults = {}
    for file_name in ("overall", f"model/{name.removeprefix('recbole.')}", "dataset/sample"):
        if (path := package_directory / f"properties/{file_name}.yaml").exists():
            defaults |= YAML(typ="safe").load(path) or {}
    return defaults


def make_log(histories):
    rows = [
        (user, item, 1.6e9 + 60 * index)
        for user, history in enumerate(histories)
        for index, item in enumerate(history)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


@pytest.mark.libraries
def test_defaults_match_recbole_or_declare_departure(package_directory):
    unstated = []
    for name in NAMES:
        defaults = read_defaults(package_directory, name)
        for key, parameter in registry.find(name).parameters.items():
            is_stated = f"RecBole's is {defaults.get(key)}" in parameter.departure
            if key in defaults and parameter.default != defaults[key] and not is_stated:
                unstated.append((name, key))
    assert unstated == []


@pytest.mark.libraries
def test_config_accepts_each_key_that_a_model_reads(package_directory):
    for name in NAMES:
        (path,) = package_directory.glob(f"model/*/{name.removeprefix('recbole.').lower()}.py")
        keys = set(re.findall(r'config\[\s*"([a-z][\w-]*)"', path.read_text()))
        keys -= {"seed", *registry.find(name).parameters}
        recarena.model(name, config=dict.fromkeys(keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"params": {"config": {"embeding_size": 8}}}, "'embeding_size'; did you mean 'embedding_"),
        ({"grid": {"config": [{}, {"weight_decy": 0.1}]}}, "unknown config key 'weight_decy'"),
        ({"search": {"config": [{}, {"weight_decy": 0.1}]}}, "unknown config key 'weight_decy'"),
        ({"params": {"config": {"n_heads": 2}}}, "unknown config key 'n_heads'"),
        ({"params": {"config": {"seed": 1}}}, "unknown config key 'seed'"),
        (
            {"params": {"config": {"train_neg_sample_args": {"sample_count": 4}}}},
            "unknown config.train_neg_sample_args key 'sample_count'",
        ),
        ({"params": {"config": {"learning_rate": 0.1}}}, "'learning_rate' is a parameter"),
        ({"params": {"config": {"epochs": 5}}}, "'epochs' is a parameter"),
        ({"params": {"config": {"learner": "adamm"}}}, "learner should be one of"),
    ],
)
def test_load_plan_rejects_ignored_config(keys, message):
    with pytest.raises(recarena.InputError, match=message):
        load_plan({"dataset": "ratings.csv", "models": [{"model": "recbole.LightGCN", **keys}]})


@pytest.mark.libraries
def test_pop_scores_are_proportional_to_user_counts():
    rows = generate_ratings()[["user", "item"]]
    counts = rows["item"].value_counts()
    with recarena.model("recbole.Pop").fit(rows) as model:
        scores = model.recommend("u0", k=len(counts), exclude_seen=False).set_index("item")["score"]
    np.testing.assert_allclose(scores[counts.index], counts / counts.max(), rtol=1e-6)


@pytest.mark.libraries
def test_shan_ranks_from_the_latest_items():
    # Each user walks around a ring of 20 items, so the next item follows from the latest alone.
    walks = [np.arange(start, start + 9) % 20 for start in range(100)]
    config = {"learning_rate": 0.02, "train_batch_size": 128, "MAX_ITEM_LIST_LENGTH": 12}
    log = make_log(walk[:-1] for walk in walks)
    with recarena.model("recbole.SHAN", epochs=10, config=config).fit(log) as model:
        next_items = model.recommend(range(100), k=1)["item"]
    assert np.mean(next_items == [walk[-1] for walk in walks]) > 0.9


@pytest.mark.libraries
def test_ngcf_scores_without_dropout():
    lists = []
    for dropout in (0.0, 0.5):  # at a learning rate of 0, both keep their initial weights
        config = {"learning_rate": 0.0, "message_dropout": dropout}
        with recarena.model("recbole.NGCF", epochs=1, config=config).fit(
            generate_ratings()
        ) as model:
            lists.append(model.recommend(["u1", "u2"]))
    pd.testing.assert_frame_equal(*lists)


@pytest.fixture(scope="module")
def statuses(tmp_path_factory):
    """Each model's status after one epoch, in one run, since a run must import RecBole anew."""
    histories = [*np.arange(2500).reshape(500, 5), range(5)]
    configs = {
        "recbole.FEARec": {"hidden_size": 8, "inner_size": 8, "MAX_ITEM_LIST_LENGTH": 10},
        "recbole.RepeatNet": {"hidden_size": 8, "embedding_size": 8},
    }
    experiment = {
        "dataset": make_log(histories),
        "models": [{"model": n, "params": {"epochs": 1, "config": c}} for n, c in configs.items()],
        "split": "leave_one_out",
        "tune": False,
        "limits": {"seconds": 60, "memory_mb": 500},
    }
    results = recarena.run(experiment, out=tmp_path_factory.mktemp("run"), report=False)
    return results.leaderboard.set_index("model")["status"]


@pytest.mark.libraries
def test_fearec_finishes_when_two_histories_are_identical(statuses):
    assert statuses["recbole.FEARec"] == "ok"


@pytest.mark.libraries
def test_repeatnet_allocates_no_batch_by_history_by_items_array(statuses):
    assert statuses["recbole.RepeatNet"] == "ok"  # 1,500 x 50 x 2,500 floats would take 750 MB
