"""A saved model answers as the fitted one did, and a damaged one says so."""

import json
import multiprocessing
import pickle
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recarena
from builtin_models import ADAPTERS
from recarena.serving.saved_index import FORMAT
from recarena_adapters import Adapter
from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._saving import snapshot
from recarena_adapters.conformance.synthetic import SMALL, SyntheticData
from saved_models import ITEMS, collect_outputs, save_all
from support import generate_ratings

TESTS = Path(__file__).parents[1]
LIBRARIES = {"surprise", "implicit", "lightfm", "xlearn", "lenskit", "torch"}
LOAD_ALL = f"""
import json, pathlib, sys, recarena, saved_models
models = {{path.name: recarena.load_model(path) for path in pathlib.Path().iterdir()}}
actual = {{name: saved_models.collect_outputs(model) for name, model in models.items()}}
assert not {LIBRARIES} & set(sys.modules)
print(json.dumps(actual))
"""
USER_ADAPTERS = """
import fractions, numpy as np
from recarena_adapters import Adapter, FactorAdapter, Factors, ItemItemAdapter

class Vectors(FactorAdapter):
    def factorise(self, train):
        self._library_model = fractions.Fraction(1, 3)
        return Factors(train.matrix().toarray(), np.eye(train.n_items) + 0.1)

class Pairs(ItemItemAdapter):
    def similarities(self, train):
        return train.matrix().T @ train.matrix()

class Arrays(Adapter):
    def fit(self, train):
        self._scores = np.bincount(train.items) * 1.0

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))

class Objects(Arrays):
    def fit(self, train):
        super().fit(train)
        self._factor = fractions.Fraction(1, 3)

    def score(self, users):
        return super().score(users) * float(self._factor)

class Global(Adapter):
    def fit(self, train):
        global SCORES
        SCORES = np.bincount(train.items) * 1.0

    def score(self, users):
        return np.tile(SCORES, (len(users), 1))
"""


@pytest.fixture
def saved_directory(tmp_path):
    with recarena.model("native.pure_svd", factors=4).fit(generate_ratings()) as model:
        model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "needs_library",
    [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.libraries)],
)
def test_saved_models_load_in_process_without_libraries(tmp_path, monkeypatch, needs_library):
    names = [name for name, adapter in ADAPTERS.items() if bool(adapter.requires) == needs_library]
    expected = save_all(names, tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=":")
    monkeypatch.setenv("UV_OFFLINE", "1")
    stdout = subprocess.check_output([sys.executable, "-c", LOAD_ALL], cwd=tmp_path)
    actual = json.loads(stdout)
    assert json.dumps([actual[name] for name in names]) == json.dumps([*expected.values()])


@pytest.mark.slow
@pytest.mark.parametrize(
    "archive",
    [
        pytest.param(path, marks=[pytest.mark.libraries] if "libraries" in path.name else [])
        for path in sorted(TESTS.glob("formats/models-*.xz"))
    ],
    ids=lambda path: path.name,
)
def test_released_formats_give_recorded_outputs(archive, tmp_path):
    assert (TESTS / f"formats/models-{FORMAT}.tar.xz").exists()
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "answers.json").read_text())
    histories = None
    if archive.name.startswith("models-1"):  # its release dated every history to 1970
        times = pd.to_datetime([0, 1, 2], unit="s")
        histories = pd.DataFrame({"user": "visitor", "item": ITEMS, "time": times})
    models = ((name, recarena.load_model(tmp_path / name)) for name in expected)
    actual = {name: collect_outputs(model, histories) for name, model in models}
    assert_outputs_match(actual, expected)


def assert_outputs_match(actual, expected):
    """Rounding differs between builds of NumPy, so items whose scores tie may swap."""
    assert actual.keys() == expected.keys()
    for name, calls in expected.items():
        for call, output in calls.items():
            assert actual[name][call] == pytest.approx(output, 1e-3, 1e-4, True), (name, call)


def test_reloaded_model_preserves_id_handling(tmp_path):
    frame = generate_ratings().assign(user=lambda f: f["user"].str[1:].astype(int))
    frame["item"] = frame["item"].str[1:].astype(int)
    model = recarena.model("native.bias").fit(frame)
    model.save(tmp_path / "model")
    loaded = recarena.load_model(tmp_path / "model")
    assert_frame_equal(loaded.recommend([1, "2", 999]), model.recommend([1, "2", 999]))
    pairs = [1, 999, 2], [3, 4, 999]
    np.testing.assert_array_equal(loaded.predict(*pairs), model.predict(*pairs))
    loaded.save(tmp_path / "copy")
    assert_frame_equal(recarena.load_model(tmp_path / "copy").recommend(1), model.recommend(1))


@pytest.mark.parametrize("damage", [Path.unlink, lambda p: p.write_bytes(p.read_bytes()[:-9])])
def test_damaged_file_raises_input_error(saved_directory, damage):
    for path in [path for path in saved_directory.rglob("*") if path.suffix in (".json", ".npy")]:
        content = path.read_bytes()
        damage(path)
        with pytest.raises(recarena.InputError, match=r"damaged|lacks"):
            recarena.load_model(saved_directory)
        path.write_bytes(content)
    assert len(recarena.load_model(saved_directory).recommend("u1")) == 10


def test_newer_format_requests_upgrade(saved_directory):
    (saved_directory / "model.json").write_text('{"format": 99}')
    with pytest.raises(recarena.InputError, match="format 99; upgrade"):
        recarena.load_model(saved_directory)


def test_failed_save_preserves_earlier_model(saved_directory, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    loaded, files = recarena.load_model(saved_directory), sorted(saved_directory.rglob("*"))
    monkeypatch.setattr(np, "save", raise_disk_full)
    with pytest.raises(recarena.ModelFailure, match="No space"):
        loaded.save(saved_directory)
    assert sorted(saved_directory.rglob("*")) == files
    assert_frame_equal(recarena.load_model(saved_directory).recommend("u1"), loaded.recommend("u1"))


def test_saving_again_replaces_the_model_under_a_running_service(saved_directory):
    serving = recarena.load_model(saved_directory)
    before = recarena.load_model(saved_directory).recommend("u1")
    recarena.model("native.popular").fit(generate_ratings()).save(saved_directory)
    assert recarena.load_model(saved_directory).name == "native.popular"
    assert len([*saved_directory.glob("state-*")]) == 1
    assert_frame_equal(serving.recommend("u1"), before)


def test_save_refuses_directory_of_other_files(project, saved_directory):
    with pytest.raises(recarena.InputError, match="something other than a saved model"):
        recarena.load_model(saved_directory).save(project.directory)


def recommend_for_user(user):
    return SHARED.recommend_for(
        {user: ["i1", f"i{user}"]}, items=[f"i{n}" for n in range(user, 50)]
    )


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_loaded_model_supports_concurrent_callers(saved_directory):
    global SHARED
    SHARED, users = recarena.load_model(saved_directory), [*range(2, 30)] * 4
    with ThreadPoolExecutor(8) as threads:
        threaded = pd.concat(threads.map(recommend_for_user, users))
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    context.Process(target=lambda: queue.put(recommend_for_user(5))).start()
    assert_frame_equal(queue.get(), recommend_for_user(5))
    assert_frame_equal(threaded, pd.concat(map(recommend_for_user, users)))


@pytest.mark.parametrize(
    ("name", "trust_reason"),
    [("Vectors", ""), ("Pairs", ""), ("Arrays", "code;"), ("Objects", "pickle")],
)
def test_user_adapter_is_saved_in_safest_form(project, name, trust_reason):
    source = project.write_file("mine.py", USER_ADAPTERS)
    with recarena.model(f"./mine.py:{name}").fit(project.ratings) as model:
        model.save("model")
        expected = model.recommend(["u1", "u2"])
    source.unlink()
    assert bool([*Path("model").rglob("*.pickle")]) == (trust_reason == "pickle")
    if trust_reason:
        with pytest.raises(recarena.InputError, match=f"{trust_reason}.*trust=True"):
            recarena.load_model("model")
    with recarena.load_model("model", trust=bool(trust_reason)) as loaded:
        assert_frame_equal(loaded.recommend(["u1", "u2"]), expected)


def test_save_refuses_adapter_with_global_state(project):
    project.write_file("mine.py", USER_ADAPTERS)
    with pytest.raises(recarena.ModelFailure, match="SCORES"):
        recarena.model("./mine.py:Global").fit(project.ratings).save("model")
    assert not Path("model/model.json").exists()


def test_untrusted_load_rejects_pickle_declared_as_arrays(saved_directory):
    (state,) = saved_directory.glob("*/state.json")
    text = json.dumps(json.loads(state.read_text()) | {"pickle_keys": {}})
    state.write_text(text.ljust(state.stat().st_size))
    state.with_name("adapter.pickle").write_bytes(pickle.dumps({}))
    with pytest.raises(recarena.InputError, match="damaged"):
        recarena.load_model(saved_directory)


@pytest.mark.slow
def test_fit_saves_the_model_that_recommend_uses(project):
    project.run(models=["native.rp3beta", "native.popular"], tune={"trials": 3})
    assert (
        "native.rp3beta is saved" in project.run_cli("fit", "results/trial", "--to", "model").stdout
    )
    project.run_cli("recommend", "results/trial", "--to", "lists.csv")
    lists = pd.read_csv("lists.csv")
    served = recarena.load_model("model").recommend(lists["user"].unique())
    assert served["item"].tolist() == lists["item"].tolist()
    refused = project.run_cli("fit", "results/trial", "--to", "ratings.csv", status=2)
    assert "ratings.csv" in refused.stderr


class Rebuilt(Adapter):
    """Like a network, it rebuilds some of its state when it is loaded."""

    _scores_need_library = True

    def fit(self, train):
        pass

    def score(self, users):
        train = self._training_set()
        return np.random.default_rng(train.seed).random((train.n_users, train.n_items))[users]


def test_rebuilt_network_gets_seed_of_fit(tmp_path):
    scorer = Scorer(Rebuilt(), SyntheticData.generate(SMALL).train_data(), seed=7)
    snapshot.save(scorer, tmp_path)
    loaded = snapshot.load(tmp_path, Rebuilt)
    users = np.arange(5)
    np.testing.assert_array_equal(
        loaded.recommend(Query(users, 5)).items, scorer.recommend(Query(users, 5)).items
    )
