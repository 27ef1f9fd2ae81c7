"""Stored results hold these hashes, so the expected values must never change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.data.dataset import ContextField, Interactions
from recarena.protocol.context import ContextEncoder
from recarena.protocol.encoded import encode_all
from recarena_adapters import Features, Pairs

MASK = np.array([True, False, True])
NEGATIVES = Pairs(np.array([0, 1], np.int32), np.array([2, 0], np.int32))


@pytest.fixture(scope="module")
def minimal():
    frame = pd.DataFrame({"user": ["a", "a", "é"], "item": ["x", "y", "z"]})
    return encode_all(recarena.load(frame), seed=0)


def build_features(id_count, field_name):
    ids, columns, fields = np.array([[0, 1], [1, 0], [0, 0]], np.int32)
    return Features(id_count, ids, columns, fields, ("p", "q"), (field_name,))


def test_hash_of_ids_alone_is_pinned(minimal):
    assert (
        minimal.compute_hash() == "bd4085fcb692e2c0f9952ed62a1d95c603914d61fd4eccf3629b01e2d94b3bea"
    )


def test_hash_of_every_field_is_pinned(minimal):
    rows = Interactions(
        users=minimal.rows.users,
        items=minimal.rows.items,
        ratings=np.array([1.0, np.nan, 5.0]),
        counts=np.array([1.0, 2.0, 3.0]),
        times=np.array([10.0, 20.0, 30.0]),
        targets=~MASK,
        values=np.array([0.5, 1.5, 2.5]),
        positions=np.array([2.0, 0.0, 1.0]),
        context=np.array([[1, 1], [0, 1], [1, 0]], np.int8),
    )
    context_fields = (
        ContextField("weather", "categorical", pd.Index(["", "rain"])),
        ContextField("hour", "numeric", pd.Index([np.nan, 7.0])),
    )
    complete = replace(
        minimal,
        rows=rows,
        user_features=build_features(2, "age"),
        item_features=build_features(3, "genre"),
        item_words=build_features(3, "title"),
        scale=(1.0, 5.0),
        test_sets={"u2": MASK, "u1": ~MASK},
        context=ContextEncoder(context_fields),
    )
    assert (
        complete.compute_hash()
        == "0ad0568783ca4a1827a50e54ac687c2f35b200e6708d65804e867e1bd01c7145"
    )


@pytest.mark.parametrize(
    ("candidates", "negatives", "expected"),
    [
        (None, None, ""),
        (MASK, None, "d6d03cb0c9bc1dce50c78c5de96b278614e1f3443dc9c8a100484ab49f0ca1ef"),
        (None, NEGATIVES, "3f08e4e47120e8915144077822a132f00e464b08c25c1d2eab11ce99845ae7ad"),
        (MASK, NEGATIVES, "cb785fa16d886e08389feb7153914384dcd202b11bfc27613d24d4ee1852a641"),
    ],
    ids=["neither", "candidates", "negatives", "both"],
)
def test_candidates_hash_is_pinned(minimal, candidates, negatives, expected):
    encoded = replace(minimal, candidates=candidates, negatives=negatives)
    assert encoded.compute_candidates_hash() == expected
