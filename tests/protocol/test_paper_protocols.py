"""Leave-one-out, ordered rows, no refit and sampled negatives, against reference code."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recarena
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.filters import Filter
from recarena.protocol.folds import build_validation_fold, make_folds
from recarena.protocol.splitters import LeaveOneOut, Temporal
from support import build_folds, decode_pairs

SPY = """
import json
import numpy as np
from recarena_adapters import ItemItemAdapter

class Spy(ItemItemAdapter):
    def similarities(self, train):
        print("trained", len(train), file=open("spy.log", "a"))
        return np.ones((train.n_items, train.n_items))

    def fold_in(self, histories):
        print("folded", len(histories), file=open("spy.log", "a"))
        return super().fold_in(histories)
"""


def generate_sequences(user_count=60, item_count=40, seed=0):
    rng = np.random.default_rng(seed)
    weights = np.linspace(4, 1, item_count)
    histories = (
        rng.choice(item_count, rng.integers(4, 12), False, weights / weights.sum())
        for _ in range(user_count)
    )
    rows = [(f"u{n}", f"i{item}") for n, history in enumerate(histories) for item in history]
    return pd.DataFrame(rows, columns=["user", "item"])


@given(st.integers(0, 10_000), st.booleans())
def test_leave_one_out_holds_out_exactly_the_last_two_events(seed, ordered):
    rng = np.random.default_rng(seed)
    rows = generate_sequences(12, 20, seed).sample(frac=0.6, random_state=seed)
    rows["time"] = 1_600_000_000 + rng.integers(0, 3, len(rows))
    encoded, (fold,) = build_folds(rows, LeaveOneOut(), ordered=ordered)
    validation = build_validation_fold(encoded, fold, ProtocolConfig(LeaveOneOut(), Filter()))
    by_time = rows.sort_values("time", kind="stable").groupby("user")
    for current_fold, offset in ((fold, 1), (validation, 2)):
        expected = by_time.nth(-offset)
        expected = expected[expected["user"].map(by_time.size()) > offset].sort_values("user")
        held_out_pairs = sorted(decode_pairs(encoded, current_fold.test))
        assert [user for user, _ in held_out_pairs] == expected["user"].tolist()
        times = rows.set_index(["user", "item"])["time"]
        assert times[held_out_pairs].tolist() == expected["time"].tolist()
        assert not ordered or [item for _, item in held_out_pairs] == expected["item"].tolist()
    assert len(fold.select_train_rows()) == len(rows) - len(fold.test)
    assert len(validation.select_train_rows()) == len(fold.select_train_rows()) - len(
        validation.test
    )


def test_leave_one_out_splits_at_last_purchase():
    events = ["view", "purchase", "view", "purchase", "view"]
    rows = pd.DataFrame({"user": "a", "item": [*"vwxyz"], "event": events})
    encoded, (fold,) = build_folds(rows, LeaveOneOut(), ordered=True)
    assert decode_pairs(encoded, fold.test) == [("a", "y")]
    assert sorted(item for _, item in decode_pairs(encoded, fold.select_train_rows())) == [*"vwx"]


@given(st.integers(0, 10_000))
def test_leave_one_out_on_events_matches_reference_implementation(seed):
    rows = generate_sequences(12, 20, seed)
    rows["event"] = np.random.default_rng(seed).choice(["view", "view", "purchase"], len(rows))
    rows.loc[1, "event"] = "purchase"  # ensures at least one test user
    train, test = [], []
    for user, user_rows in rows.groupby("user"):
        pairs = [(user, item) for item in user_rows["item"]]
        last = max(np.flatnonzero(user_rows["event"] == "purchase"), default=0) or len(user_rows)
        train += pairs[:last]
        test += pairs[last : last + 1]
    encoded, (fold,) = build_folds(rows, LeaveOneOut(), ordered=True)
    assert sorted(decode_pairs(encoded, fold.test)) == sorted(test)
    assert sorted(decode_pairs(encoded, fold.select_train_rows())) == sorted(train)


def test_temporal_split_uses_row_order_without_times():
    rows = generate_sequences()
    encoded, (fold,) = build_folds(rows, Temporal(share=0.25), ordered=True)
    last = rows[-round(len(rows) / 4) :]
    assert sorted(decode_pairs(encoded, fold.test)) == sorted(
        last.itertuples(index=False, name=None)
    )


def test_leave_one_out_requires_row_order():
    with pytest.raises(recarena.InputError, match="ordered: true"):
        build_folds(generate_sequences(), LeaveOneOut())


@pytest.mark.slow
def test_validation_item_is_only_folded_in_without_refit(project):
    rows = generate_sequences()
    rows.to_csv("log.csv", index=False)
    keys = {"dataset": {"path": "log.csv", "ordered": True}, "split": "leave_one_out"}
    project.write_file("spy.py", SPY)
    results = project.run(
        **keys, refit=False, metrics="hit@5", models=["./spy.py:Spy", "native.popular"]
    )
    users = rows["user"].nunique()
    trained, history_rows = (rows.groupby("user").head(-n) for n in (2, 1))
    known_item_count = (
        history_rows["item"].isin(trained["item"]).sum()
    )  # a model knows only its training items
    assert (project.directory / "spy.log").read_text().split() == [
        *("trained", str(len(rows) - 2 * users), "folded", str(known_item_count))
    ]
    project.run_cli("export", results.folder, "--to", "folds")
    lists = pd.read_csv("folds/fold-0/native.popular/recommendations.csv")
    assert lists.merge(history_rows).empty
    counts = trained["item"].value_counts()
    assert lists["score"].tolist() == counts[lists["item"]].tolist()
    assert "identical" in project.run_cli("verify", results.folder, "--yes").stdout


def test_min_rating_keeps_only_positives(project):
    results = project.run(filter={"min_rating": 3}, metrics="ndcg@5", models="native.popular")
    assert results.manifest.data.interactions == (project.ratings["rating"] >= 3).sum()
    assert results.manifest.folds[0].relevant == 3


@given(st.integers(0, 1000), st.integers(1, 45))
def test_sampled_negatives_are_distinct_unseen_items(seed, count):
    rows = generate_sequences(10)
    encoded, _ = build_folds(rows, LeaveOneOut(), seed=seed, ordered=True)
    (fold,) = make_folds(encoded, ProtocolConfig(LeaveOneOut(), Filter(), negatives=count))
    candidates = pd.DataFrame(decode_pairs(encoded, fold.candidates), columns=["user", "item"])
    catalogue = set(encoded.items.text[fold.stats.catalogue])
    targets = {user: item for user, item in decode_pairs(encoded, fold.test) if item in catalogue}
    assert sorted(candidates.merge(rows).itertuples(index=False)) == sorted(targets.items())
    for user, user_rows in rows.groupby("user")["item"]:
        items = candidates.loc[candidates["user"] == user, "item"]
        assert items.is_unique
        assert len(items) == (user in targets) + min(count, len(catalogue - set(user_rows)))


def test_negatives_are_uniform():
    rows = pd.DataFrame({"user": np.arange(6000) // 2, "item": np.resize([0, 1], 6000)})
    rows = pd.concat([pd.DataFrame({"user": -1, "item": range(12, -1, -1)}), rows])
    encoded, _ = build_folds(rows, LeaveOneOut(), ordered=True)
    (fold,) = make_folds(encoded, ProtocolConfig(LeaveOneOut(), Filter(), negatives=3))
    counts = pd.Series(encoded.items.values[fold.candidates.items]).value_counts().drop([0, 1])
    assert len(counts) == 11
    assert (counts - 9000 / 11).abs().max() < 100


@pytest.mark.parametrize("candidate_source", ["sample", "adjacency", "ncf"])
def test_sampled_metrics_match_reference_implementation(project, candidate_source):
    rows = generate_sequences()
    rows.to_csv("log.csv", index=False)
    last = rows.groupby("user")["item"].last()
    candidates = {"sample": 9}
    if candidate_source != "sample":
        prefix_format = "({},{})\t" if candidate_source == "ncf" else "{} "
        negatives = {
            user: sorted({*rows["item"]} - {*user_rows})[:9]
            for user, user_rows in rows.groupby("user")["item"]
        }
        lines = [
            prefix_format.format(u, last[u]) + prefix_format[-1].join(user_rows)
            for u, user_rows in negatives.items()
        ]
        candidates = {"file": project.write_file("negatives.txt", "\n".join(lines)).name}
    keys = {"dataset": {"path": "log.csv", "ordered": True}, "split": "leave_one_out"}
    metrics = ["HR@3", "ndcg@10", "auc"]
    results = project.run(**keys, candidates=candidates, metrics=metrics, models="native.rp3beta")
    assert results.manifest.metrics == ["sampled HR@3", "sampled ndcg@10", "sampled auc"]
    project.run_cli("export", results.folder, "--to", "folds")
    exported_candidates = pd.read_csv("folds/fold-0/candidates.csv")
    lists = pd.read_csv("folds/fold-0/native.rp3beta/recommendations.csv")
    assert len(lists.merge(exported_candidates)) == len(exported_candidates) == 10 * len(last)
    assert candidate_source == "sample" or set(
        exported_candidates.query("user == 'u0'")["item"]
    ) == {
        *negatives["u0"],
        last["u0"],
    }
    assert lists.dropna().groupby("user")["score"].is_monotonic_decreasing.all()
    ranks = lists.merge(last.reset_index())["rank"]
    expected = [(ranks <= 3).mean(), (1 / np.log2(ranks + 1)).mean(), ((10 - ranks) / 9).mean()]
    assert results.leaderboard.loc[0, results.manifest.metrics].tolist() == pytest.approx(expected)


def test_user_without_listed_negatives_raises(project):
    project.write_file("negatives.txt", "u1 i1 i2")
    with pytest.raises(recarena.InputError, match=r"has no negatives for \d+ test users"):
        project.run(candidates={"file": "negatives.txt"})


@pytest.mark.slow
def test_capped_recall_divides_by_maximum_hit_count(project):
    results = project.run(metrics=["capped_recall@3", "P@3", "recall@3"], models="native.popular")
    capped, precision, recall = (results.per_user(name) for name in results.manifest.metrics)
    np.testing.assert_allclose(capped, np.maximum(precision, recall), rtol=1e-6)


def test_basket_layout_preserves_basket_sequence(project):
    history = {f"u{n}": [[-1], [n % 3, 5], [6], [7, 8 + n % 2], [-1]] for n in range(20)}
    project.write_file("history.json", json.dumps(history))
    project.write_file("future.json", json.dumps({user: [[-1], [7, 6], [-1]] for user in history}))
    split = {"method": "given", "train": "history.json", "test": "future.json"}
    keys = {"dataset": {"layout": "baskets"}, "split": split, "repeat_items": True}
    model = {"model": "native.buy_again", "params": {"decay": 0.5, "fill": 0.001}}
    leaderboard = project.run(**keys, metrics=["recall@2", "recall@3"], models=[model]).leaderboard
    assert leaderboard.loc[0, ["recall@2", "recall@3"]].tolist() == [0.5, 1]


def test_per_user_values_average_to_leaderboard(project):
    rows = project.ratings
    keys = {"dataset": rows, "tune": False, "models": ["native.popular", "native.bias"]}
    results = recarena.run(keys, report=False)
    values = results.per_user("NDCG@10")
    errors = results.per_user("rmse")
    leaderboard = results.leaderboard.set_index("model")
    assert len(values) == results.manifest.folds[0].users_evaluated
    assert values.mean().to_dict() == pytest.approx(leaderboard["ndcg@10"].to_dict())
    assert errors.columns.tolist() == ["native.bias"]
    assert set(errors.index) <= set(rows["user"])
