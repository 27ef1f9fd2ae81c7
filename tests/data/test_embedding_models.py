"""`embed` gives sentence-transformers' own vectors, as `record_embeddings.py` recorded them."""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.execution import embedding

TITLES = ["red lipstick", "cordless drill", "espresso machine"]


def embed_titles(titles, model):
    rows = pd.DataFrame({"user": [*"aab"], "item": [0, 1, 2]})
    items = {"path": pd.DataFrame({"item": range(3), "title": titles}), "embed": model}
    return embedding.with_embeddings(recarena.load(rows, items=items))


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory):
    """Embed with the default model, from an empty cache and with timeouts too big for sockets."""
    directory = tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(directory))
        patch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
        patch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1500000000")
        dataset = embed_titles(TITLES, True)
    (snapshot,) = directory.glob("*/snapshots/*")
    return directory, snapshot, dataset


@pytest.fixture
def recorded_models(tmp_path):
    with tarfile.open(Path(__file__).with_name("embeddings.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.libraries
def test_huge_hub_timeouts_do_not_stop_the_download(hub_cache):
    *_, dataset = hub_cache
    assert dataset.item_table.vectors.shape == (3, 384)


@pytest.mark.libraries
def test_notes_record_the_models_commit(hub_cache):
    _, snapshot, dataset = hub_cache
    assert re.fullmatch(r"[0-9a-f]{40}", snapshot.name)
    assert f"all-MiniLM-L6-v2, at revision {snapshot.name}." in dataset.notes[-1]


@pytest.mark.libraries
def test_new_revision_invalidates_cached_vectors(hub_cache, tmp_path, monkeypatch, capfd):
    directory, snapshot, _ = hub_cache
    shutil.copytree(directory, tmp_path / "hub", symlinks=True, copy_function=os.link)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(embedding, "get_cache_directory", lambda _: tmp_path)
    repository = tmp_path / "hub" / snapshot.parent.parent.name
    embed_titles(TITLES, True)
    (repository / "snapshots" / snapshot.name).rename(repository / "snapshots" / ("a" * 40))
    (repository / "refs/main").unlink()  # a hard link, which the other tests share
    (repository / "refs/main").write_text("a" * 40)
    embed_titles(TITLES, True)
    assert capfd.readouterr().err.count("Embedding 3 texts") == 2


@pytest.mark.libraries
@pytest.mark.parametrize(
    "name", ["before_5.4", "mean", "last_token", "dense", "every_mode_after_a_prompt"]
)
def test_vectors_equal_those_of_sentence_transformers(hub_cache, recorded_models, name):
    _, snapshot, _ = hub_cache
    directory = recorded_models / name
    for entry in ("onnx", "tokenizer.json"):
        (directory / entry).symlink_to(snapshot / entry)
    expected = np.load(directory / "expected.npz")
    vectors = embed_titles(expected["texts"], str(directory)).item_table.vectors
    np.testing.assert_allclose(vectors, expected["vectors"], atol=1e-4)


@pytest.mark.parametrize(
    ("file_name", "change", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "attention"}, "pooling_mode 'attention'"),
        ("2_Dense/config.json", {"use_residual": True}, "sets use_residual to True"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.GELU"}, "torch.nn.GELU"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "sets transformer_task"),
        ("modules.json", [{"type": "custom.Dense", "path": ""}], "custom.Dense; only"),
    ],
)
def test_unsupported_setting_is_refused_by_name(recorded_models, file_name, change, message):
    directory = recorded_models / "dense"
    for entry in ("model.onnx", "tokenizer.json"):
        (directory / entry).touch()
    content = json.loads((directory / file_name).read_text())
    content = content + change if isinstance(content, list) else content | change
    (directory / file_name).write_text(json.dumps(content))
    with pytest.raises(recarena.InputError, match=message):
        embed_titles(TITLES, str(directory))
