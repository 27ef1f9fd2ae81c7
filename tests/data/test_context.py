import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.data.io import libsvm
from recarena.protocol.splitters import Holdout, KFold
from support import build_folds

LABEL = {"columns": {"label": "click"}}


def make_impressions(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": rng.choice([*"abcde"], row_count),
            "item": rng.choice([*"vwxyz"], row_count),
            "click": rng.integers(2, size=row_count),
            "device": rng.choice(["phone", "desk", ""], row_count),
            "tags": rng.choice(["a|b", "b|a", "c", ""], row_count),
            "price": rng.random(row_count).round(3),
            "slot": rng.integers(3, size=row_count),
            "time": 1_700_000_000 + 3600 * rng.integers(60, size=row_count),
        }
    )


def test_context_kinds_are_inferred():
    data = recarena.load(make_impressions(), **LABEL, context=["device", "tags", "price", "slot"])
    assert [f.kind for f in data.context] == ["categorical", "multi", "numeric", "categorical"]
    assert set(data.interactions["tags"]) == {"a|b", "c", ""}


def test_unconfigured_columns_are_only_suggested_as_context():
    data = recarena.load(make_impressions(), **LABEL)
    assert data.context == ()
    assert "'device', 'tags', 'price', 'slot'" in data.advice[0]


def test_binary_column_is_suggested_as_label():
    with pytest.raises(recarena.InputError, match="--label click"):
        recarena.load(make_impressions()[["user", "item", "click"]])


@pytest.mark.parametrize(
    ("negative", "positive"), [(-1, 1), ("No", "yes"), (False, True), ("0.0", "1.0")]
)
def test_label_spellings_are_parsed(negative, positive):
    rows = make_impressions(50)
    relabelled = rows.assign(click=np.where(rows["click"], positive, negative))
    assert (
        recarena.load(relabelled, **LABEL).interactions["label"].tolist() == rows["click"].tolist()
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"click": lambda rows: rows["slot"]}, LABEL, "not a label of 0 or 1"),
        ({"click": 1}, LABEL, "nothing to learn"),
        ({}, {"ignore": ["click", "slot"], "context": "device"}, "there is neither"),
        ({}, LABEL | {"context": "devise"}, "did you mean 'device'"),
        ({}, LABEL | {"context": "click"}, "has a role"),
        ({}, LABEL | {"context": {"device": "numeric"}}, "not a number"),
        ({}, LABEL | {"context": "hour", "ignore": "time"}, "comes from the times"),
    ],
)
def test_invalid_input_error_names_cause(change, options, message):
    with pytest.raises(recarena.InputError, match=message):
        recarena.load(make_impressions().assign(**change), **options)


@pytest.mark.parametrize("seed", range(3))
def test_derived_context_uses_no_future_rows(seed):
    rows = make_impressions(60, seed)
    names = ["hour", "weekday", "month", "previous_item"]
    interactions = recarena.load(rows, **LABEL, context=names).interactions
    for row in interactions.itertuples():
        earlier_rows = interactions[
            (interactions["user"] == row.user) & (interactions["time"] < row.time)
        ]
        previous = earlier_rows.sort_values(["time", "item"])["item"][-1:].tolist() or [""]
        expected = [*map(str, (row.time.hour, row.time.day_of_week, row.time.month)), *previous]
        assert [getattr(row, name) for name in names] == expected


def split_impressions(rows):
    return build_folds(rows, KFold(folds=3), **LABEL, context=["tags", "price"])


@pytest.fixture(scope="module")
def baseline_split():
    return split_impressions(make_impressions())


def test_rows_with_context_are_split_individually(baseline_split):
    _, folds = baseline_split
    assert [len(fold.test) for fold in folds] == [200] * 3
    assert folds[0].stats.rows == 400


def test_split_is_independent_of_row_order(baseline_split):
    encoded, folds = baseline_split
    shuffled, shuffled_folds = split_impressions(make_impressions().sample(frac=1, random_state=0))
    assert shuffled.compute_hash() == encoded.compute_hash()
    assert shuffled_folds[0].digest == folds[0].digest


def test_split_is_independent_of_labels(baseline_split):
    _, folds = baseline_split
    rows = make_impressions()
    _, flipped_folds = split_impressions(rows.assign(click=1 - rows["click"]))
    np.testing.assert_array_equal(flipped_folds[0].test.context, folds[0].test.context)


def test_context_vocabulary_comes_from_training_rows():
    rows = make_impressions().assign(visit=lambda frame: "v" + frame.index.astype(str))
    _, (fold,) = build_folds(rows, Holdout(), **LABEL, context=["visit", "price"])
    data = fold.train_data()
    train_context, test_context = (
        data.vocabulary.encode(c) for c in (data.event_context, fold.pairs.context)
    )
    assert (train_context.matrix().getnnz(axis=1) == 2).all()
    assert np.bincount(train_context.fields).tolist() == [480, 8]  # the cube root of the rows
    assert (test_context.matrix()[:, :480].nnz, test_context.matrix()[:, 480:].nnz) == (0, 120)
    assert np.ptp(train_context.matrix()[:, 480:].getnnz(axis=0)) <= 6


LIBFFM = """1 0:3:1 1:7:1 2:20:0.5 2:21:0.5 3:30:2.5
-1 0:4:1 1:7:1 2:21:1 3:30:-1   # a comment

-1 1:8:1 0:3:1
"""


@pytest.mark.parametrize("block", [10, 10_000])
def test_libffm_text_is_parsed_at_any_block_size(tmp_path, monkeypatch, block):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", block)
    (tmp_path / "a.txt").write_bytes(LIBFFM.replace("\n", "\r\n").encode())
    data = recarena.load(tmp_path / "a.txt", layout="libsvm")
    assert data.interactions.to_dict("list") == {
        "user": ["3", "4", "3"],
        "item": ["7", "7", "8"],
        "label": [1, 0, 0],
        "field 2": ["20|21", "21", ""],
        "index 30": [2.5, -1, 0],
    }
    assert recarena.load(data.spec).interactions.equals(data.interactions)


LIBSVM = "5 0:1 5:1 9:1 11:1 12:1\n2 1:1 6:1 10:1 12:1\n"


def test_libsvm_positions_are_fields_until_indices_overlap(save):
    rows = recarena.load(save(LIBSVM), layout="libsvm").interactions
    assert rows.to_numpy().tolist() == [["0", "5", 5, "9", "11|12"], ["1", "6", 2, "10", "12"]]


def test_libsvm_requires_layout_option(save):
    with pytest.raises(recarena.InputError, match="--layout libsvm"):
        recarena.load(save(LIBSVM))


def test_invalid_libsvm_token_is_refused_with_its_line(save):
    path = save("1 0:1 5:1\n0 1:1 six\n")
    with pytest.raises(recarena.InputError, match="line 2: 'six' is not index:value"):
        recarena.load(path, layout="libsvm")


def test_small_libsvm_values_stay_numeric(tmp_path):
    rates = [0.003, 0.017, 0.011, 0.0007]
    lines = [f"{n % 2} {n}:1 {n + 5}:1 20:{rate}\n" for n, rate in enumerate(rates)]
    (tmp_path / "a.libsvm").write_text("".join(lines))
    rows = recarena.load(tmp_path / "a.libsvm", layout="libsvm").interactions
    assert rows["index 20"].tolist() == rates


def test_id_suffix_makes_only_integer_columns_categorical():
    frame = pd.DataFrame({"user": "u", "item": range(200), "rating": [1, 5] * 100})
    frame = frame.assign(paid=frame["item"] / 8, shop_id=7 * frame["item"])
    kinds = recarena.load(frame, context=["paid", "shop_id"]).spec.context
    assert kinds == {"paid": "numeric", "shop_id": "categorical"}


TWO_RATINGS = pd.DataFrame({"user": "u", "item": [1, 2], "rating": [1, 5]})


def test_hour_context_can_be_numeric():
    frame = TWO_RATINGS.assign(date=["2024-01-05 09:30", "2024-01-06 17:00"])
    data = recarena.load(frame, context={"hour": "numeric"})
    assert data.interactions["hour"].tolist() == [9, 17]


def test_hour_context_requires_times_of_day():
    with pytest.raises(recarena.InputError, match="has only dates"):
        recarena.load(TWO_RATINGS.assign(date=["2024-01-05", "2024-01-06"]), context=["hour"])
