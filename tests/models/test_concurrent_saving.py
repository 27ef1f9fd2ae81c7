"""A saved model stays whole, and goes on answering, while another save replaces it."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import recarena
from builtin_models import FAST_PARAMS
from support import generate_ratings

USERS = ["u1", "u2"]
LAZY_ADAPTER = """
import numpy as np
from recarena_adapters import Adapter

class Lazy(Adapter):
    def fit(self, train):
        self._scores = np.bincount(train.items) * 1.0

    def score(self, users):
        from helper import SIGN
        return np.tile(SIGN * self._scores, (len(users), 1))
"""


@pytest.fixture(scope="module")
def new_model():
    with recarena.model("native.popular").fit(generate_ratings()) as model:
        yield model


def save_model(project, name):
    """Save a model as `model`, and return its lists."""
    project.write_file("helper.py", "SIGN = -1")
    project.write_file("lazy.py", LAZY_ADAPTER)
    with recarena.model(name, **FAST_PARAMS.get(name, {})).fit(project.ratings) as model:
        model.save("model")
        return model.recommend(USERS)


def test_overlapping_saves_with_different_caches_leave_one_whole_model(
    project, new_model, monkeypatch
):
    replace = Path.replace
    second_saves = []

    def replace_then_start_second_save(temporary_path, target):
        replace(temporary_path, target)
        monkeypatch.setattr(Path, "replace", replace)
        monkeypatch.setenv("RECARENA_CACHE", str(project.directory / "other-cache"))
        second_saves.append(threads.submit(new_model.save, "model"))
        wait(second_saves, timeout=0.5)  # it finishes now only if nothing excludes it

    with recarena.model("native.bias").fit(project.ratings) as first_model:
        monkeypatch.setattr(Path, "replace", replace_then_start_second_save)
        with ThreadPoolExecutor(1) as threads:
            first_model.save("model")
    second_saves[0].result()
    assert_frame_equal(recarena.load_model("model").recommend(USERS), new_model.recommend(USERS))


@pytest.mark.parametrize(
    "name",
    [
        "native.pure_svd",
        pytest.param("./lazy.py:Lazy", marks=pytest.mark.slow),
        pytest.param("native.stack", marks=[pytest.mark.slow, pytest.mark.processes]),
    ],
)
def test_load_during_a_save_gives_the_old_model_or_the_new(project, new_model, monkeypatch, name):
    expected = [save_model(project, name), new_model.recommend(USERS)]
    shutil.copytree("model", "original")
    read_bytes = Path.read_bytes

    def read_then_save(path):
        nonlocal remaining_reads
        content = read_bytes(path)
        if path.absolute().is_relative_to(project.directory / "model"):
            remaining_reads -= 1
            if remaining_reads == 0:
                new_model.save("model")
        return content

    monkeypatch.setattr(Path, "read_bytes", read_then_save)
    for read_count in count(1):  # the save follows each of the load's reads in turn
        shutil.rmtree("model")
        shutil.copytree("original", "model")
        remaining_reads = read_count
        with recarena.load_model("model", trust=True) as loaded:
            assert any(map(loaded.recommend(USERS).equals, expected))
        if remaining_reads > 0:
            break
    assert read_count > 2


@pytest.fixture
def replaced_model(project, new_model):
    """A user's loaded model whose directory has since been saved to, and its lists."""
    expected = save_model(project, "./lazy.py:Lazy")
    Path("helper.py").unlink()
    with recarena.load_model("model", trust=True) as loaded:
        new_model.save("model")
        yield loaded, expected


@pytest.mark.slow
def test_replaced_model_can_still_import_its_modules(replaced_model):
    loaded, expected = replaced_model
    assert_frame_equal(loaded.recommend(USERS), expected)


@pytest.mark.slow
def test_replaced_model_can_be_saved_back(replaced_model):
    loaded, expected = replaced_model
    loaded.save("model")
    assert_frame_equal(recarena.load_model("model", trust=True).recommend(USERS), expected)


def test_load_writes_nothing_to_a_read_only_directory(project):
    expected = save_model(project, "native.pure_svd")
    for path in Path("model").glob(".*"):  # as a release without the lock file saved it
        path.unlink()
    paths = sorted(Path("model").rglob("*"))
    for path in (Path("model"), *paths):
        path.chmod(0o555)
    assert_frame_equal(recarena.load_model("model").recommend(USERS), expected)
    assert sorted(Path("model").rglob("*")) == paths  # root may write in spite of the mode
