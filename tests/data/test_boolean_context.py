"""A boolean in a call matches the data's own spelling of it."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.data.loading import load_given
from recarena.data.spec import DataSpec
from recarena.protocol.context import ContextEncoder
from recarena.serving.context import encode_query_context

BOOLEAN_PAIRS = [
    ("false", "true"),
    ("FALSE", "TRUE"),
    ("no", "yes"),
    ("f", "t"),
    (False, True),
    (0, 1),
    (np.False_, np.True_),
    pd.array([False, True], "boolean"),
]


def make_ratings(members):
    return pd.DataFrame({"user": "u", "item": "i", "rating": 4, "member": members})


def encode_members(data_values, call_values, kind="categorical"):
    """Return the call's one-hot rows, with a column for each of the data's sorted values."""
    data = recarena.load(make_ratings(data_values), context={"member": kind})
    context = encode_query_context(ContextEncoder(data.context), {"member": call_values}, None)
    return context.matrix().toarray().tolist()


@pytest.mark.parametrize("data_values", BOOLEAN_PAIRS[:6], ids=str)
def test_boolean_of_any_type_matches_a_categorical_field(data_values):
    for call_values in BOOLEAN_PAIRS:
        assert encode_members(data_values, call_values) == [[1, 0], [0, 1]]


def test_boolean_of_any_type_matches_a_numeric_field():
    for call_values in BOOLEAN_PAIRS:
        assert encode_members([0, 1], call_values, "numeric") == [[1, 0], [0, 1]]


@pytest.mark.parametrize("kind", ["categorical", "numeric"])
def test_null_among_booleans_is_missing(kind):
    call_values = pd.array([True, None], "boolean")
    assert encode_members(["false", "true"], call_values, kind) == [[0, 1], [0, 0]]


def test_amount_of_money_matches_a_numeric_field():
    assert encode_members(["$1.50", "$20.50"], "$20.50", "numeric") == [[0, 1]]


def test_boolean_does_not_match_a_country_code():
    assert encode_members(["DK", "NO", "SE"], False) == [[0, 0, 0]]


def test_files_of_a_split_share_one_spelling(save):
    train = save(make_ratings(["True", "False"]).to_csv(index=False), "train.csv")
    test = save(make_ratings(["TRUE", "FALSE"]).to_csv(index=False), "test.csv")
    data = load_given(train, test, DataSpec(context=("member",)))
    assert data.interactions["member"].tolist() == ["True", "False", "True", "False"]
