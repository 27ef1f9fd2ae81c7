"""Fitting a configured model on new data, and histories that are rows of a log."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recarena
import recarena_adapters
from support import generate_ratings

ADAPTER = """
import numpy as np
from recarena_adapters import ItemItemAdapter

class Cooccurrence(ItemItemAdapter):
    def similarities(self, train):
        return train.matrix().T @ train.matrix()
"""


def generate_orders(seed=0):
    """Draw 20 weeks of orders, in which each customer keeps to four products."""
    rng = np.random.default_rng(seed)
    users = np.arange(60).repeat(30)
    items = rng.integers(40, size=(60, 4))[users, rng.integers(4, size=len(users))]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(140, size=len(users)), "D")
    return pd.DataFrame({"user": users, "item": [f"i{item}" for item in items], "time": dates})


@pytest.fixture(scope="module")
def orders():
    return generate_orders()


@pytest.fixture(scope="module")
def buy_again(orders):
    with recarena.model("native.buy_again").fit(orders) as model:
        yield model


def test_plain_fit_recommends_repeats_where_experiment_counts_them(buy_again, orders):
    lists = buy_again.recommend(range(60), k=3)
    assert len(lists.merge(orders.drop_duplicates(["user", "item"]))) > 0.9 * len(lists)


def test_plain_fit_excludes_seen_items_where_repeats_are_rare():
    log = generate_ratings()[["user", "item", "time"]]
    log = pd.concat([log, log[:5].assign(time=log["time"].max())])
    lists = recarena.model("native.buy_again").fit(log).recommend(log["user"].unique())
    assert lists.merge(log, on=["user", "item"]).empty


def test_cart_items_are_excluded_from_model_of_repeats(buy_again):
    cart = ["i1", "i2", "i3"]
    undated_rows = pd.DataFrame({"user": "visitor", "item": cart})
    for history in ({"visitor": cart}, undated_rows):
        assert not {*buy_again.recommend_for(history)["item"]} & {*cart}
        lists = buy_again.recommend_for(history, k=3, exclude_seen=False)
        assert lists["item"].tolist() == cart[::-1]


def test_undated_history_ends_with_training_data(orders):
    times = []

    class TimeRecorder(recarena_adapters.Adapter):
        def fit(self, train):
            self._item_count = train.n_items

        def score(self, users):
            return np.zeros((len(users), self._item_count))

        def fold_in(self, histories):
            times.extend(histories.sequences().times)
            return self

    recarena.model(TimeRecorder).fit(orders).recommend_for({"a": ["i1", "i2"], "b": ["i3"]})
    end = orders["time"].max().timestamp()
    assert times == [end - 1, end, end]


def test_history_rows_count_unknown_items(buy_again, orders):
    rows = orders[orders["user"] == 7]
    new_rows = rows[:2].assign(item="discontinued")
    lists = buy_again.recommend_for(pd.concat([rows, new_rows]))
    assert lists.attrs == {"unknown_items": 2}
    assert_frame_equal(lists, buy_again.recommend(7))


def test_history_rows_of_only_unknown_items_get_new_user_list(buy_again, orders):
    lists = buy_again.recommend_for(orders[:1].assign(item="discontinued"))
    assert lists["item"].tolist() == buy_again.recommend("nobody")["item"].tolist()
    assert buy_again.recommend_for(orders[:0]).empty


def test_history_rows_with_events_are_refused_by_model_without_events(buy_again, orders):
    events = orders[:4].assign(event=["view", "purchase"] * 2)
    with pytest.raises(recarena.InputError, match="has event types"):
        buy_again.recommend_for(events)


def test_history_rows_without_events_are_targets(orders):
    log = orders.assign(event=np.resize(["view", "purchase"], len(orders)))
    model = recarena.model("native.rp3beta").fit(log)
    rows = pd.DataFrame({"user": "visitor", "item": ["i1", "i2", "i1"]})
    assert_frame_equal(model.recommend_for(rows), model.recommend_for({"visitor": rows["item"]}))


def test_history_rows_keep_anonymous_sessions(orders):
    log = orders.assign(visit=orders["user"], user=orders["user"].where(orders["user"] > 5))
    model = recarena.model("native.rp3beta").fit(recarena.load(log, columns={"session": "visit"}))
    lists = model.recommend_for(log[log["visit"].isin([0, 1, 7])])
    assert_frame_equal(lists, model.recommend(lists["user"].unique()))
    assert lists["user"].nunique() == 3


def test_history_rows_without_user_column_are_refused(buy_again, orders):
    with pytest.raises(recarena.InputError, match="lacks the user column, 'user'"):
        buy_again.recommend_for(orders.rename(columns={"user": "buyer"}))


def test_refit_applies_column_indices_only_to_data_without_header(project):
    rows = project.ratings[["item", "user", "rating"]]
    rows.to_csv("rows.csv", index=False, header=False)
    data = recarena.load("rows.csv", columns={"item": 0, "user": 1, "rating": 2})
    model = recarena.model("native.rp3beta").fit(data)
    model.save("model")
    for source in ("rows.csv", rows[["user", "item", "rating"]]):
        refitted = recarena.load_model("model").fit(source)
        assert_frame_equal(refitted.recommend("u1"), model.recommend("u1"))


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("protocol", {"side_tables": {"items": {"path": "a", "embed": "./b"}}}, "trust=True"),
        ("protocol", {"validation_split": {"method": "./mine.py:Mine"}}, "trust=True"),
        ("code", {"root": "/", "module": "", "name": "Mine", "requires": []}, "damaged"),
    ],
)
def test_untrusted_refit_runs_nothing_that_index_names(
    buy_again, orders, tmp_path, section, changes, message
):
    buy_again.save(tmp_path / "model")
    path = tmp_path / "model/model.json"
    index = json.loads(path.read_text())
    path.write_text(json.dumps(index | {section: (index[section] or {}) | changes}))
    with pytest.raises(recarena.InputError, match=message):
        recarena.load_model(tmp_path / "model").fit(orders)


def test_loaded_model_refits_with_its_configuration(tmp_path):
    names = {"user": "who", "item": "what", "rating": "grade"}
    first, second = (generate_ratings(seed=seed).rename(columns=names) for seed in (0, 1))
    model = recarena.model("native.pure_svd", factors=3)
    model.fit(recarena.load(first, columns=names), seed=5, relevant=5).save(tmp_path / "model")
    expected = model.fit(recarena.load(second, columns=names), seed=5, relevant=5).recommend("u1")
    assert_frame_equal(
        recarena.load_model(tmp_path / "model").fit(second).recommend("u1"), expected
    )


@pytest.mark.parametrize(
    ("change_data", "message"),
    [
        (lambda rows: rows.drop(columns="time"), "had times, and data has none"),
        (lambda rows: rows.assign(rating=np.arange(len(rows)) % 5 + 1), "data has ratings"),
    ],
)
def test_refit_refuses_data_of_other_meaning(buy_again, orders, tmp_path, change_data, message):
    buy_again.save(tmp_path / "model")
    loaded = recarena.load_model(tmp_path / "model")
    with pytest.raises(recarena.InputError, match=message):
        loaded.fit(change_data(orders))
    assert_frame_equal(loaded.recommend(7), buy_again.recommend(7))


@pytest.mark.slow
def test_refit_of_user_adapter_needs_trust(project):
    project.write_file("mine.py", ADAPTER)
    model = recarena.model("./mine.py:Cooccurrence").fit(project.ratings)
    model.save("model")
    (project.directory / "mine.py").unlink()
    with pytest.raises(recarena.InputError, match="trust=True"):
        recarena.load_model("model").fit(project.ratings)
    refitted = recarena.load_model("model", trust=True).fit(project.ratings)
    assert_frame_equal(refitted.recommend("u1"), model.recommend("u1"))


def test_row_model_keeps_side_table_of_data_in_memory(project):
    data = recarena.load(project.ratings, items=pd.read_csv("items.csv"))
    results = recarena.run({"dataset": data, "models": "native.content_knn"}, report=False)
    assert results.model().fit(project.ratings).recommend("u1")["score"].notna().all()
    with pytest.raises(recarena.InputError, match="had a table of items"):
        recarena.Results.read(results.folder).model().fit(project.ratings)


def test_row_model_is_picklable_before_fit(project):
    results = project.run(models=[{"model": "native.pure_svd", "params": {"factors": 3}}])
    assert pickle.loads(pickle.dumps(results.model())).params["factors"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"name": "native.populr"}, "did you mean 'native.popular'"), ({"fold": 1}, "`fold` is 1")],
)
def test_row_model_refuses_unknown_row(project, arguments, message):
    with pytest.raises(recarena.InputError, match=message):
        project.run().model(**arguments)


def test_retrieve_gets_allowed_items_and_replaces_score():
    class Retriever(recarena_adapters.Adapter):
        def fit(self, train):
            self._counts = np.bincount(train.items)

        def score(self, users):
            return np.zeros((len(users), len(self._counts)))

        def retrieve(self, request):
            scores = np.where(request.allowed, self._counts, np.nan)
            kth_best = -np.sort(-scores, axis=1)[:, request.k - 1 : request.k]
            return np.where(scores >= kth_best, scores, np.nan)

    log = generate_ratings()[["user", "item"]]
    arguments = {"users": ["u1", "u2"], "k": 4, "items": [f"i{n}" for n in range(0, 60, 2)]}
    lists = recarena.model(Retriever).fit(log).recommend(**arguments)
    assert_frame_equal(lists, recarena.model("native.popular").fit(log).recommend(**arguments))
