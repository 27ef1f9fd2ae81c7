"""Combinations of settings that could leak test information into a leaderboard."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.protocol.filters import Filter
from recarena.protocol.splitters import Holdout, KFold, LeaveLast, LeaveOneOut, Temporal
from support import build_folds, decode_pairs

START = 1_704_067_200
DAY = 86_400


def generate_random_log(user_count=300, item_count=100, row_count=3000, day_count=10):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user": [f"u{index}" for index in rng.integers(user_count, size=row_count)],
            "item": [f"i{index}" for index in rng.integers(item_count, size=row_count)],
            "time": rng.integers(START, START + day_count * DAY, row_count),
        }
    )


def add_events(rows):
    return rows.assign(event=np.resize(["view", "view", "purchase"], len(rows)))


def add_duplicates(rows):
    return pd.concat([rows, rows[::5]], ignore_index=True)


def run_on_rows(project, rows, **keys):
    rows.to_csv("log.csv", index=False)
    return project.run(**{"dataset": "log.csv", "metrics": ["hit@10"]} | keys)


class RandomPairs(recarena.Splitter):
    def split(self, rows, context):
        is_test = context.random(rows) < 0.2
        yield recarena.Partition(~is_test, is_test)


@pytest.mark.parametrize("splitter", [Holdout(), RandomPairs()], ids=lambda s: type(s).__name__)
def test_random_split_excludes_viewed_items_from_lists(splitter):
    _, (fold,) = build_folds(add_events(generate_random_log()), splitter)
    assert (
        len(fold.compute_seen_keys())
        == len(fold.select_train_rows())
        > fold.select_train_rows().targets.sum()
    )


@pytest.mark.parametrize("has_events", [False, True])
def test_sampled_negatives_do_not_reveal_the_target(project, has_events):
    rows = add_events(generate_random_log(row_count=9000)) if has_events else generate_random_log()
    keys = {"split": "leave_one_out", "candidates": {"sample": 49}, "repeat_items": not has_events}
    model = "native.sar" if has_events else "native.buy_again"
    results = run_on_rows(project, rows, models=[model], **keys | {"metrics": ["hit@20"]})
    assert results.leaderboard["sampled hit@20"][0] == pytest.approx(20 / 50, abs=0.07)


def test_sampled_candidates_omit_a_target_without_training_rows(project):
    rows = generate_random_log()
    rows.loc[rows.groupby("user")["time"].idxmax(), "item"] += "-new"
    keys = {"split": "leave_one_out", "candidates": {"sample": 5}, "metrics": ["hit@10", "auc"]}
    leaderboard = run_on_rows(project, rows, models=["native.popular"], **keys).leaderboard
    assert leaderboard["sampled hit@10"][0] == 0


@pytest.mark.slow
def test_listed_negatives_without_repeats_are_refused_if_repeats_count(project):
    rows = generate_random_log()
    histories = rows.groupby("user")["item"]
    lines = [" ".join([user, *sorted({*rows["item"]} - {*items})]) for user, items in histories]
    project.write_file("negatives.txt", "\n".join(lines))
    keys = {"split": "leave_one_out", "candidates": {"file": "negatives.txt"}}
    with pytest.raises(recarena.InputError, match="reveals the target"):
        run_on_rows(project, rows, repeat_items=True, models=["native.popular"], **keys)


@pytest.mark.parametrize("splitter", [LeaveOneOut(), LeaveLast(n=2), Temporal()], ids=repr)
def test_duplicate_rows_do_not_change_the_test_pairs(splitter):
    rows = generate_random_log()
    encoded, (fold,) = build_folds(rows, splitter)
    duplicated, (duplicated_fold,) = build_folds(add_duplicates(rows), splitter)
    assert decode_pairs(duplicated, duplicated_fold.test) == decode_pairs(encoded, fold.test)
    assert duplicated_fold.repeat_items == fold.repeat_items


@pytest.mark.parametrize("has_times", [False, True])
def test_duplicate_observations_are_on_one_side_of_every_fold(has_times):
    rows = generate_random_log().drop_duplicates(["user", "item"])
    rows = add_duplicates(rows.assign(label=np.resize([0, 0, 1], len(rows))))
    rows = rows if has_times else rows.drop(columns="time")
    encoded, folds = build_folds(rows, KFold(folds=3), Filter(), columns={"label": "label"})
    for fold in folds:
        assert not {*decode_pairs(encoded, fold.select_train_rows())} & {
            *decode_pairs(encoded, fold.test)
        }
    assert sum(len(fold.test) for fold in folds) == len(rows)


def test_given_test_row_that_duplicates_a_training_row_is_dropped(project):
    rows = generate_random_log().sort_values("time")
    rows[:2500].to_csv("train.csv", index=False)
    rows[2400:].to_csv("test.csv", index=False)
    split = {"method": "given", "train": "train.csv", "test": "test.csv"}
    results = project.run(dataset=None, split=split, repeat_items=True, models=["native.popular"])
    (unscored,) = results.manifest.folds[0].unscored
    assert (unscored.reason, unscored.rows) == ("they duplicate a training row", 100)


def test_leave_one_out_excludes_the_rest_of_the_last_basket(project):
    baskets = {0: ["old"], 1: ["a", "b", "c"]}
    rows = [(f"u{n}", i, START + d * DAY) for n in range(30) for d in baskets for i in baskets[d]]
    rows = pd.DataFrame(rows, columns=["user", "item", "time"])
    keys = {"split": "leave_one_out", "repeat_items": True, "metrics": ["hit@2"]}
    leaderboard = run_on_rows(project, rows, models=["native.buy_again"], **keys).leaderboard
    assert leaderboard["hit@2"][0] == 1  # only the target and "old" can be listed


@pytest.mark.parametrize(
    "model", ["native.random", pytest.param("native.stack", marks=pytest.mark.libraries)]
)
@pytest.mark.slow
def test_ids_after_the_last_window_change_no_score(project, model):
    rows = generate_random_log(row_count=6000)
    rows["time"] -= rows["time"] % DAY
    split = {"method": "temporal", "windows": 1, "days": 1, "end": "2024-01-09"}
    keys = {"split": split, "models": [model], "metrics": ["ndcg@10"]}
    expected = run_on_rows(project, rows, **keys).leaderboard["ndcg@10"][0]
    is_later = rows["time"] >= START + 8 * DAY
    rows.loc[is_later, ["user", "item"]] += "-new"
    assert run_on_rows(project, rows, **keys).leaderboard["ndcg@10"][0] == expected


ADAPTERS = """
import numpy as np
from recarena_adapters import Adapter, FactorAdapter, Factors

class WithoutFoldIn(Adapter):
    def fit(self, train):
        self._shape = train.n_users, train.n_items

    def score(self, users):
        return np.zeros((len(users), self._shape[1]))

class Recorder(FactorAdapter):
    def factorise(self, train):
        return Factors(train.matrix().toarray(), np.eye(train.n_items))

    def fold_in(self, histories):
        print(len(histories), file=open("folded.log", "a"))
        return super().fold_in(histories)
"""


def test_model_without_fold_in_is_skipped_without_a_refit(project):
    project.write_file("custom.py", ADAPTERS)
    keys = {"split": "leave_one_out", "refit": False, "models": ["./custom.py:WithoutFoldIn"]}
    row = run_on_rows(project, generate_random_log(), **keys).leaderboard.iloc[0]
    assert row["status"] == "skipped"
    assert "`fold_in`" in row["reason"]


def test_model_with_approximate_fold_in_reads_the_validation_rows(project):
    project.write_file("custom.py", ADAPTERS)
    rows = generate_random_log().drop_duplicates(["user", "item"])
    rows = rows[rows.groupby("user")["item"].transform("size") > 2]
    run_on_rows(project, rows, split="leave_one_out", refit=False, models=["./custom.py:Recorder"])
    row_counts = map(int, (project.directory / "folded.log").read_text().split())
    assert max(row_counts) == len(rows) - rows["user"].nunique()


def test_approximate_fold_in_keeps_the_trained_vectors_of_users_without_new_rows(project):
    project.write_file("custom.py", ADAPTERS)
    rows = generate_random_log()
    rows = rows[~rows["time"].between(START + 6 * DAY, START + 8 * DAY) | (rows["user"] == "u0")]
    rows.loc[len(rows) + 9000] = ["u0", "i0", START + 7 * DAY]
    split = {"method": "temporal", "windows": 1, "days": 2}
    keys = {
        "split": split,
        "refit": False,
        "repeat_items": True,
        "models": ["./custom.py:Recorder"],
    }
    results = run_on_rows(project, rows, **keys)
    project.run_cli("export", results.folder, "--to", "folds")
    lists = pd.read_csv("folds/fold-0/Recorder/recommendations.csv").query("user != 'u0'")
    assert set(lists["score"].dropna().round(5)) == {0, 1}


def run_on_given_files(project, train, test, **keys):
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    split = {"method": "given", "train": "train.csv", "test": "test.csv"}
    return project.run(dataset=None, split=split, metrics=["hit@10"], **keys)


@pytest.mark.parametrize("has_events", [False, True])
def test_given_test_file_of_unseen_pairs_lists_no_known_item(project, has_events):
    rows = generate_random_log(row_count=9000)
    rows = add_events(rows) if has_events else rows
    is_later = rows["time"] >= START + 8 * DAY
    is_repeat = rows.sort_values("time").duplicated(["user", "item"])
    models = ["native.sar", "native.random"]
    results = run_on_given_files(
        project, rows[~is_later], rows[is_later & ~is_repeat], models=models
    )
    assert not results.manifest.experiment["repeat_items"]
    best, worst = results.leaderboard["hit@10"]
    assert worst > 0.7 * best


def test_given_files_in_random_order_keep_their_repeats(project):
    rows = generate_random_log()
    results = run_on_given_files(
        project, rows[:2400], rows[2400:], repeat_items=True, models=["native.popular"]
    )
    assert not results.manifest.folds[0].unscored


def test_leave_one_out_trains_on_no_view_of_the_test_time():
    rows = add_events(generate_random_log(day_count=1)).assign(time=START)
    _, (fold,) = build_folds(rows, LeaveOneOut())
    train = fold.unmerged_train()
    assert train.targets[np.isin(train.users, fold.test_users)].all()


def test_ordered_duplicates_need_not_be_adjacent():
    rows = generate_random_log().drop_duplicates(["user", "item"]).assign(time=START, rating=3.0)
    rows = pd.concat([rows.assign(device=device) for device in ["phone", "desk"] * 2])
    encoded, (fold,) = build_folds(rows, Holdout(), ordered=True, context="device")
    train, test = (
        {*zip(decode_pairs(encoded, split_rows), split_rows.context[:, 0], strict=True)}
        for split_rows in (fold.select_train_rows(), fold.test)
    )
    assert not train & test


def test_export_lists_the_excluded_pairs(project):
    results = run_on_rows(
        project, add_events(generate_random_log()), split="holdout", models=["native.popular"]
    )
    project.run_cli("export", results.folder, "--to", "folds")
    excluded = pd.read_csv("folds/fold-0/excluded.csv")
    assert excluded.equals(pd.read_csv("folds/fold-0/train.csv")[["user", "item"]])
