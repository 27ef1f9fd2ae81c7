import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import recarena
from recarena.data.io.table import Table
from recarena.protocol.encoded import EncodedDataset
from recarena_adapters import Adapter
from support import generate_ratings, is_running

CONSTANT_ADAPTER = """
import os
import numpy as np
from recarena_adapters import Adapter

class Constant(Adapter):
    def fit(self, train):
        self._n = train.n_items

    def score(self, users):
        return np.full((len(users), self._n), {score})
"""


def test_recommend_returns_ids_in_input_dtype():
    frame = generate_ratings()
    integer_frame = frame.assign(
        **{column: frame[column].str[1:].astype(int) for column in ("user", "item")}
    )
    model = recarena.model("native.popular").fit(integer_frame)
    lists = model.recommend([7, 3, 7], k=4)
    assert list(lists) == ["user", "item", "rank", "score"]
    assert lists["user"].tolist() == [7] * 4 + [3] * 4 + [7] * 4
    assert lists["rank"].tolist() == [1, 2, 3, 4] * 3
    assert lists["item"].dtype == integer_frame["item"].dtype
    positive_counts = integer_frame[integer_frame["rating"] >= 4]["item"].value_counts()
    assert lists["score"].tolist() == positive_counts[lists["item"]].tolist()
    assert lists.merge(integer_frame).empty
    assert model.recommend(" 7", k=4)["item"].tolist() == lists["item"][:4].tolist()


@pytest.mark.libraries
def test_unknown_ids_get_shared_fallback():
    frame = generate_ratings()
    model = recarena.model("surprise.svd").fit(frame)
    lists = model.recommend("new_user", k=3)
    popularity = frame["item"].value_counts()
    assert popularity[lists["item"]].tolist() == popularity[:3].tolist()
    assert lists["score"].isna().all()
    biases = recarena.model("native.bias").fit(frame)
    pairs = (["new_user", "u1", "new_user"], ["i1", "new_item", "new_item"])
    np.testing.assert_allclose(model.predict(*pairs), biases.predict(*pairs))
    assert model.predict(*pairs)[2] == pytest.approx(frame["rating"].mean())


@pytest.mark.libraries
def test_cold_item_is_scored_from_features(project):
    data = recarena.load("ratings.csv", items="items.csv")
    model = recarena.model("xlearn.fm", features=True).fit(data)
    (even_user, odd_user) = (model.predict(user, ["i70", "i71"]) for user in ("u0", "u1"))
    assert even_user[0] > even_user[1]
    assert odd_user[0] < odd_user[1]


@pytest.mark.libraries
def test_predictions_depend_on_seed_but_not_row_order():
    frame = generate_ratings()

    def predict_all(data, seed):
        with recarena.model("surprise.svd").fit(data, seed=seed) as model:
            return model.predict(frame["user"], frame["item"]).tolist()

    assert predict_all(frame, 0) == predict_all(frame[::-1], 0) != predict_all(frame, 1)


def test_adapter_class_runs_in_calling_process():
    class ProcessId(Adapter):
        def fit(self, train):
            self._n = train.n_items

        def score(self, users):
            return np.full((len(users), self._n), os.getpid())

    assert (
        recarena.model(ProcessId).fit(generate_ratings()).recommend("u1", 1)["score"][0]
        == os.getpid()
    )


def test_worker_exits_when_model_is_collected(project):
    project.write_file("constant.py", CONSTANT_ADAPTER.format(score="os.getpid()"))
    model = recarena.model("./constant.py:Constant").fit(generate_ratings())
    process = psutil.Process(int(model.recommend("u1", 1)["score"][0]))
    assert process.pid != os.getpid()
    assert is_running(process)
    del model
    gc.collect()
    assert not is_running(process)


def test_edited_adapter_is_reloaded(project):
    for score in (1, 2):
        project.write_file("constant.py", CONSTANT_ADAPTER.format(score=score))
        model = recarena.model("./constant.py:Constant").fit(generate_ratings())
        assert model.recommend("u1", 1)["score"][0] == score


@pytest.fixture(scope="module")
def bias_model():
    with recarena.model("native.bias").fit(generate_ratings()) as model:
        yield model


def fit_model(name, **options):
    return recarena.model(name).fit(generate_ratings(), **options)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: recarena.model("implicit.alz"), "did you mean 'implicit.als'"),
        (lambda: recarena.model("native.slim"), "did you mean 'lenskit.slim'"),
        (lambda: recarena.run(generate_ratings()), "give data as"),
        (lambda: recarena.model(dict), "not a subclass"),
        (lambda: recarena.model({"model": "native.bias"}), "a name or an Adapter class"),
        (lambda: fit_model("native.bias", seed=-1), "seed should be"),
        (lambda: fit_model("native.bias", threads=0), "threads should be"),
        (lambda: fit_model("native.bias", relevant="high"), "relevant should"),
        (lambda: recarena.model("implicit.als", factor=3), "did you mean 'factors'"),
        (lambda: recarena.model("native.bias").predict(1, 2), "not fitted"),
        (lambda: fit_model("native.popular").predict(1, 2), "no ratings"),
        (
            lambda: recarena.model("native.bias").fit(generate_ratings()[["user", "item"]]),
            "has none",
        ),
    ],
)
def test_invalid_call_raises_input_error(invalid_call, message):
    with pytest.raises(recarena.InputError, match=message):
        invalid_call()


@pytest.mark.parametrize(
    ("invalid_query", "message"),
    [
        (lambda model: model.predict(1, 2, "soon"), "soon"),
        (lambda model: model.predict([1, 2], [1, 2, 3]), "length 2 but `items` has length 3"),
        (lambda model: model.recommend({"v": ["i1"]}), "_for"),
        (lambda model: model.recommend([["i1"]]), "_for"),
        (lambda model: model.recommend(generate_ratings()), "one column"),
        (lambda model: model.recommend(1, k=0), "from 1"),
    ],
)
def test_invalid_query_raises_input_error(bias_model, invalid_query, message):
    with pytest.raises(recarena.InputError, match=message):
        invalid_query(bias_model)


@pytest.mark.slow
def test_run_accepts_mapping(project):
    experiment = {"dataset": "ratings.csv", "models": ["native.random", "native.popular"]}
    results = recarena.run(experiment)
    assert results.leaderboard["model"].tolist() == ["native.popular", "native.random"]
    pd.testing.assert_frame_equal(
        results.leaderboard, recarena.Results.read(results.folder).leaderboard
    )
    in_memory = recarena.run(experiment | {"dataset": project.ratings}, out="other", report=False)
    pd.testing.assert_frame_equal(in_memory.metrics, results.metrics)
    assert (project.directory / "reports/experiment/index.html").exists()


FORKING_SCRIPT = """
import multiprocessing, os, sys
import recarena

model = recarena.model("native.rp3beta").fit("ratings.csv")
users = [f"u{n % 80}" for n in range(200)]

def recommend_items(user):
    return model.recommend([user])["item"].tolist()

expected = [*map(recommend_items, users)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(recommend_items, users, chunksize=1) == expected
if os.fork() == 0:
    model.fit("ratings.csv", seed=1)
    sys.exit()  # runs the exit handlers that it inherited
os.wait()
assert [*map(recommend_items, users)] == expected
"""


@pytest.mark.slow
def test_forked_processes_share_model_without_closing_it(project):
    subprocess.run(
        [sys.executable, project.write_file("forking.py", FORKING_SCRIPT)], check=True, timeout=60
    )


def test_interrupted_call_leaves_no_stale_reply(project):
    slow_adapter = CONSTANT_ADAPTER.format(
        score="users[:, None] + (__import__('time').sleep(0.2) or 0)"
    )
    project.write_file("constant.py", slow_adapter)
    model = recarena.model("./constant.py:Constant").fit(generate_ratings())
    expected = model.recommend("u2", 1)

    def raise_timeout(*_):
        raise TimeoutError

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            model.recommend("u1", 1)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
    pd.testing.assert_frame_equal(model.recommend("u2", 1), expected)


def test_predict_parses_times_like_training_data():
    frame = generate_ratings().assign(
        time=lambda rows: rows["time"] // 86_400 % 8 * 86_400 + 1_600_000_000
    )
    frame["rating"] = np.where(frame["time"] // 86_400 % 2, 5, 1)
    frame["time"] *= 1000
    model = recarena.model("native.bayes_fm", samples=20, factors=1).fit(frame)
    predicted = model.predict(frame["user"], frame["item"], frame["time"])
    assert np.abs(predicted - frame["rating"]).mean() < 0.3
    datetimes = pd.to_datetime(frame["time"], unit="ms")
    np.testing.assert_allclose(model.predict(frame["user"], frame["item"], datetimes), predicted)


def test_integer_id_matches_id_with_decimal_point(project):
    project.ratings.assign(user=project.ratings["user"].str[1:] + ".0").to_csv("r.csv", index=False)
    assert recarena.model("native.rp3beta").fit("r.csv").recommend([12])["score"].notna().all()


def test_package_exposes_public_names():
    assert {"load", "model", "run", "Results", "__version__"} <= set(dir(recarena))
    assert all(getattr(recarena, name).__name__ == name for name in recarena.__all__)


def test_version_matches_cli(project):
    assert recarena.__version__ == project.run_cli("--version").stdout.strip()


def test_results_html_escapes_model_names(project):
    results = project.run(models=[{"model": "native.bias", "name": "<b>"}])
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()


@pytest.mark.slow
def test_run_frees_data_without_garbage_collector(project):
    """The collector counts objects, so it may not run while a cycle holds gigabytes."""

    def count_live_tables():
        return sum(type(value) in (Table, EncodedDataset) for value in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        initial_count = count_live_tables()
        project.run(models=["native.bias"], tune={"trials": 2})
        assert count_live_tables() == initial_count
    finally:
        gc.enable()
