import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recarena
from support import generate_ratings

LOG = generate_ratings(200)[["user", "item"]]
HELD_OUT = {"method": "held_out_users", "share": 0.3}
SPY = """
import numpy as np
from recarena_adapters import Adapter

class Spy(Adapter):
    '''Knows its own training pairs and nothing else.'''
    def fit(self, train):
        self._rows = train.matrix()
        print(len(train), file=open("spy.log", "a"))

    def score(self, users):
        return self._rows[users].toarray() + np.linspace(0, 0.1, self._rows.shape[1])

    def fold_in(self, histories):
        other = Spy()
        other._rows = histories.matrix()
        return other
"""
PARTIAL_SCORER = """
import numpy as np
from recarena_adapters import Adapter

class Few(Adapter):
    '''Scores a third of the items, and leaves the rest of each list to the fallback.'''
    def fit(self, train):
        self._scores = np.bincount(train.items).astype(float)
        self._scores[train.n_items // 3 :] = np.nan

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""


def build_entry(*members, **params):
    return {"model": "native.stack", "params": {"members": [*members], "trees": 30, **params}}


def run_and_export_lists(project, **keys):
    results = project.run(metrics="ndcg@10", **keys)
    project.run_cli("export", results.folder, "--to", "folds")
    return results, pd.read_csv("folds/fold-0/native.stack/recommendations.csv")


@pytest.mark.slow
def test_stack_lists_ignore_test_rows(project):
    rows = generate_ratings(150)[["user", "item"]].sample(frac=1, random_state=0)
    train, test = rows[600:], rows[:600]
    unseen = generate_ratings(150, density=0.9)[["user", "item"]].merge(
        rows, "left", indicator=True
    )
    other_test = unseen.query("_merge == 'left_only'")[["user", "item"]].sample(600, random_state=0)
    keys = {
        "dataset": {},
        "tune": {"trials": 4},
        "models": [build_entry("native.ease", "native.rp3beta")],
    }
    train[:400].to_csv("validation.csv", index=False)
    train[400:].to_csv("train.csv", index=False)
    split = {
        "method": "given",
        "train": "train.csv",
        "validation": "validation.csv",
        "test": "test.csv",
    }
    lists = []
    for test_rows in (test, other_test):
        test_rows.to_csv("test.csv", index=False)
        lists.append(
            run_and_export_lists(project, split=split, **keys)[1].set_index(["user", "rank"])
        )
    common_index = lists[0].index.intersection(lists[1].index)
    assert len(common_index) > 1000
    assert_frame_equal(lists[0].loc[common_index], lists[1].loc[common_index])


@pytest.mark.slow
def test_stack_matches_chance_on_noise(project):
    users, items = np.nonzero(np.random.default_rng(0).random((1000, 80)) < 0.15)
    pd.DataFrame({"user": users, "item": items}).to_csv("noise.csv", index=False)
    results = project.run(dataset="noise.csv", models=["native.stack", "native.random"])
    assert results.leaderboard["status"].tolist() == ["ok", "ok"]
    assert not results.comparisons["significant"].any()


def test_members_never_train_on_reranker_rows(project):
    project.write_file("spy.py", SPY)
    rows = generate_ratings()[["user", "item", "time"]]
    rows.to_csv("log.csv", index=False)
    keys = {"dataset": "log.csv", "split": "leave_one_out", "refit": False}
    project.run(models=[build_entry("./spy.py:Spy")], metrics="ndcg@10", **keys)
    sizes = sorted(map(int, (project.directory / "spy.log").read_text().split()), reverse=True)
    # Without a refit, the test and the validation rows are out, and then the ranker's.
    assert sizes == [len(rows) - 80 * n for n in range(2, 7)]


@pytest.mark.libraries
def test_members_from_files_and_libraries_verify_after_consent(project):
    project.write_file("spy.py", SPY)
    models = [build_entry("./spy.py:Spy", {"model": "implicit.als", "params": {"factors": 4}})]
    results = project.run(models=models, metrics="ndcg@10")
    assert {"Spy", "implicit.als", "trends"} <= set(results.tables["row"])
    assert "spy.py" in project.run_cli("verify", results.folder, status=2).stderr
    assert "identical" in project.run_cli("verify", results.folder, "--yes").stdout


@pytest.mark.slow
def test_members_share_one_budget_of_their_own_first_trials(project):
    members = ["native.rp3beta", "native.pure_svd"]
    keys = {"metrics": "ndcg@10", "tune": {"trials": 7}}
    standalone_trials = project.run(models=members, **keys).trials.set_index(["model", "trial"])
    results = project.run(models=[build_entry(*members), "native.popular"], **keys)
    trials = results.trials.assign(model=results.trials["model"].str.removeprefix("native.stack: "))
    assert trials["model"].value_counts().to_dict() == dict(zip(members, (4, 3), strict=True))
    trials = trials.set_index(["model", "trial"]).drop(columns="chosen")
    assert_frame_equal(trials, standalone_trials.loc[trials.index, trials.columns])
    row = results.leaderboard.set_index("model").loc["native.stack"]
    assert row["trials"] == 7 and row["seed_sd"] > 0
    assert [entry["model"] for entry in json.loads(row["params"])[0]["members"]] == members


@pytest.mark.slow
def test_report_shows_member_contributions(project):
    results = project.run(models=[build_entry("native.ease")], metrics="ndcg@10")
    project.run_cli("report", results.folder)
    assert "What each member" in (project.directory / "reports/trial/README.md").read_text()


@pytest.mark.slow
def test_fit_command_retunes_stack(project):
    models = [build_entry("native.rp3beta", "native.pure_svd")]
    results = project.run(models=models, metrics="ndcg@10", tune={"trials": 2})
    assert "Tuning" in project.run_cli("fit", results.folder, "--to", "model").stderr
    assert len(recarena.load_model("model").recommend_for({"new": ["i1", "i3"]}, k=5)) == 5


@pytest.mark.slow
def test_stack_cost_includes_members(project):
    project.write_file("slow.py", SPY.replace("print(", "__import__('time').sleep(0.2); print("))
    leaderboard = project.run(models=[build_entry("./slow.py:Spy")], metrics="ndcg@10").leaderboard
    assert (
        leaderboard["fit_seconds"][0] > 5 * 0.2
    )  # the four folds that it learns from, and the test's


@pytest.fixture(scope="module")
def fitted_stack():
    with recarena.model("native.stack", members=["native.ease", "native.rp3beta"]).fit(
        LOG
    ) as model:
        yield model


def test_stack_fold_in_reproduces_known_user(fitted_stack):
    expected = fitted_stack.recommend("u4")
    assert expected["score"].notna().all()
    history = {"u4": LOG["item"][LOG["user"] == "u4"].tolist()}
    assert fitted_stack.recommend_for(history)["item"].tolist() == expected["item"].tolist()


def test_stack_item_filter_applies_to_members(fitted_stack):
    lists = fitted_stack.recommend(["u4", "nobody", "u4"], items=["i58", "i59"], exclude_seen=False)
    assert lists["score"].isna().tolist() == [False, False, True, True, False, False]


def test_stack_exclusions_apply_to_members(fitted_stack):
    excluded = fitted_stack.recommend(["u4", "u5"], k=3)
    lists = fitted_stack.recommend(["u5", "u4"], exclude=excluded)
    assert lists.merge(excluded, on=["user", "item"]).empty
    assert lists["score"].notna().all()


def test_saved_stack_refits_with_its_members(fitted_stack, tmp_path):
    fitted_stack.save(tmp_path / "model")
    with recarena.load_model(tmp_path / "model") as loaded:
        assert_frame_equal(loaded.recommend("u4"), fitted_stack.recommend("u4"))
        assert_frame_equal(loaded.fit(LOG).recommend("u4"), fitted_stack.recommend("u4"))
        assert loaded.recommend([]).empty


def test_stack_folds_in_held_out_users(project):
    results = project.run(models=[build_entry("native.ease")], split=HELD_OUT, metrics="ndcg@10")
    assert results.leaderboard["fallback_lists"][0] < 0.2


@pytest.mark.slow
def test_member_failure_names_member(project):
    results = project.run(models=[build_entry("native.rbm")], split=HELD_OUT, metrics="ndcg@10")
    assert results.leaderboard["reason"][0].startswith("its member native.rbm: it cannot score")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["native.stack"], "or be a reranker"),
        (["native.eas"], "did you mean 'native.ease'"),
        (["native.ease", "native.ease"], "two members have one name"),
        ([{"model": "native.ease", "params": {"dropout": 2}}], "dropout must be below 1"),
        ([], "members"),
    ],
)
def test_bad_members_are_refused(project, members, message):
    with pytest.raises(recarena.InputError, match=message):
        project.run(models=[build_entry(*members)])


def test_stack_ignores_fallback_candidates(project):
    project.write_file("few.py", PARTIAL_SCORER)
    leaderboard = project.run(
        models=[build_entry("./few.py:Few")], metrics="ndcg@10", tune=False
    ).leaderboard
    assert leaderboard["status"][0] == "ok"
    gains = recarena.Results.read("results/trial").tables.query("column.str.contains('gain')")
    assert gains["value"].sum() == pytest.approx(1, abs=1e-3)


def test_stack_candidates_cover_largest_cutoff(project):
    users, items = np.nonzero(np.random.default_rng(0).random((200, 400)) < 0.1)
    pd.DataFrame({"user": users, "item": items}).to_csv("wide.csv", index=False)
    keys = {"dataset": "wide.csv", "metrics": ["ndcg@10", "recall@120"], "tune": False}
    leaderboard = project.run(models=[build_entry("native.ease")], **keys).leaderboard
    assert leaderboard["fallback_lists"][0] == 0
