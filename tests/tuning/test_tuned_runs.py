"""Tuning, tested through complete experiments."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recarena import InputError
from recarena._utils.cache import get_cache_directory
from recarena.protocol import folds
from recarena.report.sections.verdict import build_verdict
from recarena.reproduce.export import export
from recarena.reproduce.load_run import load_run
from support import format_score_tables

STEPPED_ADAPTER = """
    import numpy as np
    from recarena_adapters import Adapter, Epochs, Range, param

    class Stepped(Adapter):
        "Popularity, under noise that is least at epoch 6."
        noise: float = param(30.0, Range(10, 100))
        epochs: int = param(2, Epochs(1, 1000))

        def fit(self, train):
            popularity = np.bincount(train.items, minlength=train.n_items)
            noise = np.random.default_rng(train.seed).normal(size=(train.n_users, train.n_items))
            for epoch in range(1, self.epochs + 1):
                assert epoch < 100, "it should have been stopped"
                self.scores = popularity + self.noise * abs(np.log(epoch / 6)) * noise
                self.end_epoch()

        def score(self, users):
            return self.scores[users]
"""


def test_models_are_tuned_by_default(project):
    tuned = project.run(models=["native.rp3beta", "native.popular"], tune=None)
    assert tuned.leaderboard["trials"].tolist() == [10, 0]
    assert tuned.manifest.experiment["tune"] == {"trials": 10}
    assert tuned.manifest.tuner
    assert "these fits" not in build_verdict(tuned)


def test_tune_false_disables_tuning(project):
    untuned = project.run(models=["native.rp3beta", "native.popular"], tune=False)
    assert untuned.trials.empty
    assert len(untuned.fits) == 2
    assert untuned.manifest.experiment["tune"] is False


def run_on_tiny_data(project, tune):
    project.write_file("tiny.csv", "user,item,rating\na,x,5\na,y,4\nb,x,3\nb,z,5\nc,y,1\nc,z,2")
    keys = {"dataset": "tiny.csv", "split": "user_holdout", "models": ["native.bias"]}
    return project.run(metrics=["rmse"], tune=tune, **keys)


def test_tiny_data_runs_untuned_by_default(project):
    results = run_on_tiny_data(project, tune=None)
    assert results.manifest.experiment["tune"] is False
    assert "ran untuned" in build_verdict(results)


def test_tiny_data_rejects_explicit_tuning(project):
    with pytest.raises(InputError, match="no validation rows"):
        run_on_tiny_data(project, tune={"trials": 3})


@pytest.mark.slow
def test_early_stopping_refits_with_best_epoch(project):
    project.write_file("stepped.py", STEPPED_ADAPTER)
    keys = {"models": ["./stepped.py:Stepped", "native.popular"], "tune": {"trials": 3}}
    results = project.run(**keys)
    board = results.leaderboard.set_index("model")
    assert json.loads(board.at["Stepped", "params"])[0]["epochs"] in (5, 6, 7)
    chosen_trial = results.trials.query("chosen").iloc[0]
    curve = results.curves[results.curves["trial"] == chosen_trial["trial"]]
    assert curve["value"].max() == chosen_trial["value"]
    assert curve["epoch"].max() < 20
    assert format_score_tables(project.run(**keys)) == format_score_tables(results)
    assert format_score_tables(project.run(fresh=True, jobs=1, **keys)) == format_score_tables(
        results
    )


@pytest.mark.slow
def test_search_resumes_from_partial_cache(project):
    keys = {"models": ["native.als_wr"], "metrics": ["rmse"], "tune": {"trials": 2}}
    first = format_score_tables(project.run(**keys))
    for entry in sorted(get_cache_directory("jobs").iterdir())[::2]:
        entry.unlink()
    assert format_score_tables(project.run(**keys)) == first


def test_user_epoch_settings_bound_early_stopping(project):
    project.write_file("stepped.py", STEPPED_ADAPTER)
    fixed = {"model": "./stepped.py:Stepped", "name": "fixed", "params": {"epochs": 3}}
    ranged = {"model": "./stepped.py:Stepped", "search": {"epochs": {"low": 2, "high": 4}}}
    results = project.run(models=[fixed, ranged], tune={"trials": 2})
    assert set(results.curves["model"]) == {"Stepped"}
    assert set(results.curves["epoch"]) == {2, 3, 4}
    assert all('"epochs": 3' in params for params in results.fits.query("model == 'fixed'").params)


def test_each_seed_has_separate_search(project):
    results = project.run(models=["native.rp3beta"], seeds=4, tune={"trials": 2})
    by_seed = results.trials.groupby("seed")
    assert by_seed.size().tolist() == [2] * 4
    assert by_seed["value"].first().nunique() == 4  # the defaults, on four validation sets
    assert not results.fits["replicate"].any()
    assert results.leaderboard["seed_sd"][0] > 0


def test_validation_samples_users(project, monkeypatch):
    monkeypatch.setattr(folds, "MAX_VALIDATION_USERS", 1)
    results = project.run(
        models=["native.rp3beta"], metrics=["hit@3"], relevant="all", tune={"trials": 4}
    )
    assert set(results.trials["value"]) <= {0, 1}
    assert results.manifest.folds[0].users_evaluated > 50


def test_fixed_params_are_not_searched(project):
    models = [{"model": "native.bias", "params": {"item_damping": 2}}, "native.rsvd"]
    keys = {"metrics": ["rmse"], "tune": {"trials": 3}, "split": {"method": "kfold", "folds": 2}}
    results = project.run(models=models, **keys)
    assert results.trials.groupby(["model", "fold"]).size().tolist() == [3] * 4
    bias_trials = results.trials.query("model == 'native.bias'")
    best = bias_trials.loc[bias_trials.groupby("fold")["value"].idxmin()]
    assert best["chosen"].all()
    final = json.loads(results.leaderboard.set_index("model").loc["native.bias", "params"])
    assert final == [json.loads(params) | {"item_damping": 2} for params in best["params"]]


@pytest.mark.parametrize("metric", ["rmse", "ndcg@5"])
@pytest.mark.slow
def test_test_ratings_do_not_leak_into_fits(project, metric):
    test = project.ratings.sample(frac=0.2, random_state=0)
    project.ratings.drop(test.index).to_csv("train.csv", index=False)
    split = {"method": "given", "train": "train.csv", "test": "test.csv"}
    keys = {"dataset": None, "split": split, "tune": {"trials": 3}, "rank_by": metric}
    observations = []
    for ratings in (test["rating"], np.random.default_rng(0).uniform(-20, 50, len(test))):
        test.assign(rating=ratings).to_csv("test.csv", index=False)
        results = project.run(
            models=["native.als_wr"], metrics=["rmse", "ndcg@5"], fresh=True, **keys
        )
        export(load_run(results.folder, None, print), Path("out"), "csv", False, None)
        exported = [
            pd.read_csv(f"out/fold-0/native.als_wr/{n}.csv").to_csv()
            for n in ("predictions", "recommendations")
        ]
        trials = [
            t.to_csv()
            for t in (results.trials.drop(columns="seconds"), results.fits, results.curves)
        ]
        observations.append(
            (results.leaderboard["rmse"][0], results.leaderboard["params"][0], trials, exported)
        )
    assert observations[0][0] != observations[1][0]
    assert observations[0][1:] == observations[1][1:]
