import pandas as pd
import pytest

import recarena
from recarena.execution.processes.worker import epoch_listener
from recarena.models import registry
from support import generate_ratings

SLOW_ADAPTER_SOURCE = """
import time, numpy as np
from recarena_adapters import Adapter, Epochs, param

class Slow(Adapter):
    epochs: int = param(4, Epochs(1, 9))

    def fit(self, train):
        self._scores = np.ones(train.n_items)
        for _ in range(self.epochs):
            time.sleep(0.4)
            self.end_epoch()

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""


@pytest.mark.slow
def test_long_fit_reports_epoch_progress(project):
    project.write_file("slow.py", SLOW_ADAPTER_SOURCE)
    reports = []
    token = epoch_listener.set(lambda *report: reports.append(report))
    recarena.model("./slow.py:Slow").fit(generate_ratings()).close()
    epoch_listener.reset(token)
    epoch, max_epochs, seconds = reports[0]
    assert max_epochs == 4 and seconds >= 0.4 * epoch and seconds > 1


def test_model_listing_shows_data_requirements_by_family(project):
    families = project.run_cli("models").stdout.split("\n\n")
    (sequential,) = (" ".join(text.split()) for text in families if text.startswith("Sequential"))
    assert "native.sasrec" in sequential and "Needs times." in sequential


def test_cuda_device_selects_gpu_environment():
    adapter = registry.find("native.sasrec")
    assert adapter.build_environment_spec((), {"device": "cuda:1"}).gpu
    assert not adapter.build_environment_spec().gpu


def test_recbole_names_are_case_insensitive():
    assert registry.find("recbole.lightgcn").label == "recbole.LightGCN"
    assert registry.find("recbole.stamp").family == "sequential"


def test_misspelled_recbole_name_gets_suggestion():
    with pytest.raises(recarena.InputError, match=r"did you mean 'recbole\.NGCF'"):
        registry.find("recbole.NGFC")


@pytest.mark.libraries
def test_unlisted_recbole_models_train_without_stray_files(project):
    params = {"epochs": 8, "config": {"learning_rate": 0.02, "train_batch_size": 256}}
    models = [{"model": f"recbole.{name}", "params": params} for name in ("BPR", "EASE", "FPMC")]
    initial_paths = set(project.directory.iterdir())
    leaderboard = project.run(models=[*models, "native.random"], metrics="ndcg@10").leaderboard
    assert set(leaderboard["status"]) == {"ok"} and leaderboard["model"].iloc[-1] == "native.random"
    assert {path.name for path in set(project.directory.iterdir()) - initial_paths} == {
        "trial.yaml",
        "results",
    }


@pytest.mark.libraries
def test_sequential_model_skips_unordered_data(project):
    project.ratings.drop(columns="time").to_csv("ratings.csv", index=False)
    leaderboard = project.run(models=["native.sasrec"], metrics="ndcg@10").leaderboard
    assert leaderboard["status"][0] == "skipped" and "times" in leaderboard["reason"][0]


def test_network_with_user_embeddings_reports_no_fold_in():
    names = ["recbole.LightGCN", "recbole.FPMC", "torchfm.dcn", "recbole.STAMP", "native.sasrec"]
    assert [registry.find(name).folds_in for name in names] == [False, False, False, True, True]


@pytest.mark.libraries
def test_recbole_general_models_ignore_repeated_pairs():
    unique_rows = generate_ratings()[["user", "item"]].assign(timestamp=1.6e9)
    repeated_rows = pd.concat([unique_rows, unique_rows[::3].assign(timestamp=1.7e9)])
    lists = []
    for log in (unique_rows, repeated_rows):
        with recarena.model("recbole.EASE", epochs=1).fit(log) as model:
            lists.append(model.recommend(unique_rows["user"].unique()))
    pd.testing.assert_frame_equal(*lists, atol=1e-5)
