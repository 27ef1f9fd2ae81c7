"""A leaderboard's lists, a refit's and a saved model's are those of one pipeline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import recarena
from builtin_models import ADAPTERS, FAST_PARAMS
from recarena.protocol.outputs import build_top_k_frame
from recarena.reproduce.load_run import load_run
from recarena.reproduce.refit import refit
from recarena_adapters import Epochs

K = 5
START = 1_600_041_600  # midnight
DAY = 86_400
CUTOFF = START + 50 * DAY
# docs/serving.md calls the fold-in of these exact, and none of them stops short of convergence.
EXACT_FOLD_IN = {
    "implicit.item_knn", "lenskit.item_knn", "lenskit.ease", "lenskit.slim", "native.pure_svd",
    "native.ease", "native.graph_filter", "native.sar", "native.factor_knn", "native.rp3beta",
    "native.content_knn", "native.buy_again", "native.sequential_rules", "native.sequential_ease",
    "native.sasrec", "rectools.sasrec", "rectools.bert4rec", "rectools.hstu", "recbole.GRU4Rec",
    "cornac.mult_vae", "native.blend", "native.stack", "native.popular", "native.recent",
    "native.random",
}  # fmt: skip
ITEMS = pd.DataFrame(
    {"item": [f"i{n}" for n in range(30)], "genre": [f"g{n % 3}" for n in range(30)]}
)


def generate_log(kind):
    """Draw 60 days of rows, in which each user favours one genre and a few items of it."""
    rng = np.random.default_rng(0)
    user_count = 40
    users = np.arange(user_count).repeat(24)
    favourites = 3 * rng.integers(10, size=(user_count, 6)) + np.arange(user_count)[:, None] % 3
    items = favourites[users, rng.integers(6, size=len(users))]
    items = np.where(rng.random(len(users)) < 0.35, rng.integers(30, size=len(users)), items)
    log = pd.DataFrame(
        {
            "customer": [f"u{user}" for user in users],
            "product": [f"i{item}" for item in items],
            "time": START + rng.integers(60, size=len(users)) * DAY,
        }
    )
    if kind == "ratings":
        # Some positives cross genres, or scores between genres would be 0 but for rounding.
        stars = np.where(users % 3 == items % 3, 4, 3) + rng.integers(-1, 2, len(users))
        return log.assign(rating=stars).drop_duplicates(["customer", "product"])
    if kind == "events":
        return log.assign(event=rng.choice(["view", "cart", "purchase"], len(log)))
    return log.assign(quantity=rng.integers(2, 6, len(log)))


def get_lists(frame):
    return frame.groupby("user")["item"].agg(list).to_dict()


@dataclass
class Evaluation:
    results: recarena.Results
    train_rows: pd.DataFrame
    lists: dict  # by model, and then by user


def evaluate_models(models, log, directory, **keys):
    """Run an experiment, and read back the lists that it scored on its last fold."""
    log.to_csv(directory / "log.csv", index=False)
    ITEMS.to_csv(directory / "items.csv", index=False)
    dataset = {"path": str(directory / "log.csv"), "items": str(directory / "items.csv")}
    defaults = {"dataset": dataset, "models": models, "metrics": f"ndcg@{K}", "tune": False}
    results = recarena.run(defaults | keys, out=directory, report=False)
    run = load_run(results.folder, None, consent=lambda actions: None)
    encoded = run.prepared.encoded
    fold = run.prepared.folds[-1]
    lists = {}

    def record_lists(model, key, output):
        if key.fold == len(run.prepared.folds) - 1 and not key.replicate:
            users = encoded.users.text[fold.test_users]
            frame = build_top_k_frame(users, encoded.items.text, output.items, output.scores)
            lists[model] = get_lists(frame)

    refit(run, run.finished, f"ndcg@{K}", on_output=record_lists)
    if fold.test_period:
        return Evaluation(results, log[log["time"] < fold.test_period[0]], lists)
    train = fold.unmerged_train()
    pairs = zip(encoded.users.text[train.users], encoded.items.text[train.items], strict=True)
    is_train = pd.MultiIndex.from_frame(log[["customer", "product"]]).isin(set(pairs))
    return Evaluation(results, log[is_train], lists)


def assert_served_lists_match(evaluation, name, directory):
    expected = evaluation.lists[name]
    users = [*expected]
    with evaluation.results.model(name).fit(evaluation.train_rows) as model:
        assert get_lists(model.recommend(users, K)) == expected, name
        model.save(directory / "model")
    with recarena.load_model(directory / "model") as loaded:
        assert get_lists(loaded.recommend(users, K)) == expected, name
        if name in EXACT_FOLD_IN:
            own_rows = evaluation.train_rows[evaluation.train_rows["customer"].isin(users)]
            assert get_lists(loaded.recommend_for(own_rows, K)) == expected, name


def build_entry(name):
    """Accuracy does not matter here, so a model trains for one epoch."""
    parameters = ADAPTERS[name].parameters
    epochs = {key: 1 for key in parameters if isinstance(parameters[key].search, Epochs)}
    return {"model": name, "params": FAST_PARAMS.get(name, {}) | epochs}


@pytest.mark.libraries
@pytest.mark.parametrize("kind", ["ratings", "repeats", "events"])
@pytest.mark.parametrize("library", sorted({name.partition(".")[0] for name in ADAPTERS}))
def test_served_lists_equal_evaluated_lists(library, kind, tmp_path):
    models = [build_entry(name) for name in ADAPTERS if name.startswith(f"{library}.")]
    split = {"method": "temporal", "date": pd.Timestamp(CUTOFF, unit="s").isoformat()}
    evaluation = evaluate_models(models, generate_log(kind), tmp_path, split=split)
    assert evaluation.results.manifest.experiment["repeat_items"] == (kind != "ratings")
    for row in evaluation.results.leaderboard.itertuples():
        if kind == "ratings" or "learns from ratings" not in row.reason:
            assert row.status == "ok", (row.model, row.reason)
            assert_served_lists_match(evaluation, row.model, tmp_path)


SPLITS = {
    "windows": ("repeats", {"split": {"method": "temporal", "windows": 2, "days": 7}}),
    "default": ("events", {}),
    "random": ("events", {"split": "user_holdout", "seed": 3}),
    "train_on_all": ("ratings", {"split": "holdout", "train_on": "all", "relevant": 5}),
    "min_rating": ("ratings", {"split": "temporal", "filter": {"min_rating": 3}}),
}


@pytest.mark.parametrize("case", SPLITS)
@pytest.mark.parametrize(
    "name", ["native.sar", pytest.param("native.stack", marks=pytest.mark.slow)]
)
def test_tuned_row_carries_its_protocol(name, case, tmp_path):
    kind, keys = SPLITS[case]
    models = [{"model": name, "params": {"trees": 10} if name == "native.stack" else {}}]
    keys = keys | {"tune": {"trials": 3}, "baseline": name}
    evaluation = evaluate_models(models, generate_log(kind), tmp_path, **keys)
    if "filter" in keys:  # the evaluated model never saw these rows, so it could list their items
        evaluation.train_rows = evaluation.train_rows.query("rating >= 3")
    assert_served_lists_match(evaluation, name, tmp_path)
