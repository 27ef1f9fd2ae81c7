"""Tiny saved models and their outputs. `python tests/saved_models.py ARCHIVE [NAME...]`."""

import json
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

import recarena
from builtin_models import ADAPTERS, FAST_PARAMS
from support import generate_ratings

USERS = ["u1", "u2", "new"]
ITEMS = ["i3", "i4", "i5"]
SIZES = {"factors", "n_factors", "no_components", "embedding_size", "hidden"}


def collect_outputs(model, histories=None):
    """Score every item for each kind of query that the model takes."""
    histories = {"visitor": ITEMS} if histories is None else histories

    def index_scores(lists):
        return dict(zip(lists.iloc[:, 0] + " " + lists.iloc[:, 1], lists["score"], strict=True))

    calls = {
        "recommend": lambda: index_scores(model.recommend(USERS, 20)),
        "recommend_for": lambda: index_scores(model.recommend_for(histories, 20)),
        "similar_items": lambda: index_scores(model.similar_items(ITEMS, 20)),
        "predict": lambda: model.predict(USERS, ITEMS, 1_610_000_000).tolist(),
    }
    outputs = {}
    for name, call in calls.items():
        with suppress(recarena.InputError):
            outputs[name] = call()
    return outputs


def save_all(names, directory):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(16)], "genre": [*"ab"] * 8})
    outputs = {}
    data = recarena.load(generate_ratings(30, 16, 0.5), items=items)
    for name in names:
        params = FAST_PARAMS.get(name, {}) | dict.fromkeys(
            SIZES & ADAPTERS[name].parameters.keys(), 4
        )
        with recarena.model(name, **params).fit(data) as model:
            model.save(directory / name)
            outputs[name] = collect_outputs(model)
    return outputs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:xz") as archive:
        Path(name, "answers.json").write_text(
            json.dumps(save_all(sys.argv[2:] or ADAPTERS, Path(name)))
        )
        archive.add(name, ".")
