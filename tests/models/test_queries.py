"""Histories, item filters, similar items and vectors, against independent calculations."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recarena
from builtin_models import build_model_case
from support import generate_ratings

CLICKS = generate_ratings().query("rating >= 3")[["user", "item"]]
HISTORIES = CLICKS.groupby("user")["item"].agg(list).to_dict()


@pytest.fixture(scope="module")
def svd():
    with recarena.model("native.pure_svd", factors=5).fit(CLICKS) as model:
        yield model


def pivot_scores(lists):
    return lists.pivot(index=lists.columns[0], columns=lists.columns[1], values="score")


EXACT = ["native.pure_svd", "native.rp3beta", "implicit.item_knn", "lenskit.ease", "lenskit.slim"]


@pytest.mark.parametrize("name", [build_model_case(name) for name in (*EXACT, "lenskit.item_knn")])
def test_exact_fold_in_reproduces_trained_scores(name):
    with recarena.model(name).fit(CLICKS) as model:
        folded, trained = model.recommend_for(HISTORIES, 60), model.recommend([*HISTORIES], 60)
    assert_frame_equal(pivot_scores(folded), pivot_scores(trained), atol=1e-5)


@pytest.mark.libraries
@pytest.mark.parametrize("size", [2, 30])
def test_als_solves_its_normal_equations(size):
    als = recarena.model("implicit.als", factors=8, alpha=3.0, regularization=0.5).fit(CLICKS)
    _, items = als.vectors()
    history = items.index[:size]
    confidence = np.where(items.index.isin(history), 3.0, 1.0)
    system = items.T * confidence @ items + 0.5 * np.eye(8)
    expected = items @ np.linalg.solve(system, 3.0 * items.loc[history].sum())
    lists = als.recommend_for({"v": history}, 60, exclude_seen=False)
    np.testing.assert_allclose(lists["score"], expected[lists["item"]], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        build_model_case("native.als_wr", {"factors": 3, "epochs": 60, "cg_steps": 10}),
        build_model_case("lenskit.biased_mf", {"embedding_size": 3, "epochs": 100}),
        build_model_case("lenskit.implicit_mf", {"embedding_size": 3, "epochs": 100}),
    ],
)
def test_converged_als_is_fixed_point_of_fold_in(name, params):
    rows = generate_ratings()
    rated = {
        user: dict(user_rows[["item", "rating"]].to_numpy())
        for user, user_rows in rows.groupby("user")
    }
    with recarena.model(name, **params).fit(rows) as model:
        folded, trained = model.recommend_for(rated, 60), model.recommend([*rated], 60)
    assert_frame_equal(pivot_scores(folded), pivot_scores(trained), atol=0.02)


def test_ratings_in_a_history_are_used():
    model = recarena.model("native.rsvd").fit(generate_ratings())
    even = {f"i{n}": 1 if n % 2 else 5 for n in range(20)}
    lists = model.recommend_for({0: even, 1: {item: 6 - r for item, r in even.items()}}, k=5)
    assert (lists["item"].str[1:].astype(int) % 2 == lists["user"]).all()
    with pytest.raises(recarena.InputError, match="from 1 to 5"):
        model.recommend_for({"v": {"i1": 10}})


def test_history_list_is_read_oldest_first():
    model = recarena.model("native.buy_again", decay=0.5).fit(
        generate_ratings().drop(columns="rating")
    )
    lists = model.recommend_for({"v": ["i50", "i52", "i51"]}, k=2, exclude_seen=False)
    assert lists["item"].tolist() == ["i51", "i52"]


def test_unknown_history_items_are_only_counted(svd):
    lists = svd.recommend_for({"v": ["i1", "gone", "i3"], "empty": [], "lost": ["gone"]})
    assert lists.attrs == {"unknown_items": 2}
    by_user = lists.groupby("user")["item"].agg(list)
    assert by_user["v"] == svd.recommend_for({"v": ["i1", "i3"]})["item"].tolist()
    assert by_user["empty"] == by_user["lost"] == svd.recommend("new")["item"].tolist()
    assert svd.recommend_for({}).empty


@pytest.mark.parametrize("seed", range(5))
def test_item_filter_preserves_order(svd, seed):
    stock = np.random.default_rng(seed).choice(CLICKS["item"].unique(), 3 + 6 * seed, replace=False)
    for call, subject in (
        (svd.recommend, ["u1", "u2", "new"]),
        (svd.recommend_for, {"v": ["i1", "i2"]}),
        (svd.similar_items, ["i1", "i2"]),
    ):
        full_lists, filtered_lists = call(subject, 60), call(subject, 4, items=[*stock, "unknown"])
        owner, item = full_lists.columns[:2]
        expected = full_lists[full_lists[item].isin(stock)].groupby(owner).head(4)
        assert filtered_lists[item].tolist() == expected[item].tolist()


def test_vector_products_equal_scores(svd):
    users, items = svd.vectors()
    scores = pivot_scores(svd.recommend(users.index, 60, exclude_seen=False))
    np.testing.assert_allclose(
        scores, (users @ items.T).loc[scores.index, scores.columns], atol=1e-5
    )


def test_similar_items_follow_vector_cosines(svd):
    _, items = svd.vectors()
    unit = items.div(np.linalg.norm(items, axis=1), axis=0)
    expected = (unit @ unit.loc["i7"]).drop("i7").nlargest(5)
    actual = svd.similar_items(["i7", "unknown"], 5)
    assert actual["similar"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(actual["score"], expected, atol=1e-5)


def test_unsupported_query_raises_input_error():
    with recarena.model("native.rbm", epochs=1).fit(generate_ratings()) as model:
        for call in (lambda: model.recommend_for({"v": ["i1"]}), model.vectors):
            with pytest.raises(recarena.InputError, match=r"native.rbm (cannot|is not)"):
                call()
        assert len(model.recommend("u1")) == 10


def test_held_out_users_are_scored_as_recommend_for_would(project):
    CLICKS.to_csv("ratings.csv", index=False)
    models = [{"model": "native.pure_svd", "params": {"factors": 5}}, "native.rbm"]
    split = {"method": "held_out_users", "share": 0.3}
    leaderboard = project.run(models=models[:1], split=split, metrics="precision@5").leaderboard
    project.run_cli("export", "results/trial", "--to", "folds")
    train, history, test = (
        pd.read_csv(f"folds/fold-0/{n}.csv") for n in ("train", "history", "test")
    )
    assert not {*train["user"]} & {*history["user"], *test["user"]}
    assert len(train) + len(history) + len(test) == len(CLICKS)
    assert len(history) / (len(history) + len(test)) == pytest.approx(0.8, abs=0.05)
    model = recarena.model("native.pure_svd", factors=5).fit(train[["user", "item"]])
    lists = model.recommend_for(history.groupby("user")["item"].agg(list).to_dict(), 5)
    hits = len(lists.merge(test, on=["user", "item"]))
    assert leaderboard["precision@5"][0] == pytest.approx(hits / 5 / test["user"].nunique())


def test_held_out_users_rank_only_models_with_fold_in(project):
    split = {"method": "held_out_users", "share": 0.3}
    results = project.run(models=["native.rsvd", "native.rbm"], split=split, tune={"trials": 2})
    leaderboard = results.leaderboard.set_index("model")
    assert leaderboard.loc["native.rsvd", ["trials", "fallback_lists"]].tolist() == [2, 0]
    assert leaderboard.loc["native.rsvd", "rmse"] < 0.8 * project.ratings["rating"].std()
    assert leaderboard.loc["native.rbm", "status"] == "skipped"


@pytest.mark.parametrize("name", ["native.pure_svd", "native.rp3beta"])
def test_event_history_uses_training_weights(name):
    log = CLICKS.assign(event=np.resize(["view", "Cart", "purchase", "view"], len(CLICKS)))
    log = pd.concat([log, log[::5].assign(event="purchase")])
    histories = {
        user: [
            item if event == "purchase" else (item, event)
            for _, item, event in user_rows.to_numpy()
        ]
        for user, user_rows in log.groupby("user")
    }
    with recarena.model(name).fit(log) as model:
        folded, trained = model.recommend_for(histories, 60), model.recommend([*histories], 60)
        with pytest.raises(recarena.InputError, match="did you mean 'view'"):
            model.recommend_for({"v": [("i1", "viw")]})
    assert_frame_equal(pivot_scores(folded), pivot_scores(trained), atol=1e-5)


def test_batched_similar_items_match_dense_cosines():
    rows = generate_ratings(users=300, items=900, density=0.06)[["user", "item"]]
    with recarena.model("native.pure_svd", factors=12).fit(rows) as model:
        _, vectors = model.vectors()
        allowed = vectors.index[::3]
        lists = model.similar_items(vectors.index[::-1], k=7, items=allowed)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (units @ units.T).mask(np.eye(len(units), dtype=bool), -2)[allowed]
    expected = -np.sort(-cosines[::-1].to_numpy(), axis=1)[:, :7]
    np.testing.assert_allclose(lists["score"], expected.ravel(), atol=1e-5)
    listed_cosines = cosines.stack().loc[[*zip(lists["item"], lists["similar"], strict=True)]]
    np.testing.assert_allclose(lists["score"], listed_cosines, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_exclude_removes_only_each_users_own_pairs(svd, seed):
    for call, subject in (
        (svd.recommend, ["u1", "new", "u2", "other"]),
        (svd.recommend_for, {"v": ["i1", "i2"], "w": ["i1", "i2"], "empty": []}),
    ):
        full_lists = call(subject, 60)
        excluded = full_lists.sample(frac=0.5, random_state=seed)
        expected = full_lists.drop(excluded.index).groupby("user").head(5)
        excluded.loc[-1, ["user", "item"]] = "nobody", "i3"
        actual = call(subject, 5, exclude=excluded)
        assert (
            actual[["user", "item"]].values.tolist() == expected[["user", "item"]].values.tolist()
        )


def test_exclude_without_user_column_is_refused(svd):
    with pytest.raises(recarena.InputError, match="needs the columns user and item"):
        svd.recommend("u1", exclude=pd.DataFrame({"item": ["i1"]}))
