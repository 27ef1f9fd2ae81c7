"""Side-table columns that were computed from the interactions are dropped by default."""

import numpy as np
import pandas as pd
import pytest

import recarena

ID_COUNT = 200


def make_ratings(effect, seed=0):
    """Return ratings that depend on each id's quality with weight `effect`, and the qualities."""
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=ID_COUNT)
    weights = rng.lognormal(0, 0.5, ID_COUNT)
    ids = rng.choice(ID_COUNT, 6000, p=weights / weights.sum())
    stars = np.clip(np.rint(3 + effect * quality[ids] + rng.normal(0, 1, len(ids))), 1, 5)
    return pd.DataFrame(
        {"id": ids, "other": rng.integers(0, 500, len(ids)), "rating": stars}
    ), quality


def load_attribute_kinds(frame, role, cells, **options):
    """Load `frame` with `cells` as the side table of `role`, and return the kept columns' kinds."""
    names = {"id": role, "other": "user" if role == "item" else "item"}
    table = pd.DataFrame(cells).rename_axis(role)
    table_option = {"path": table, **options} if options else table
    data = recarena.load(frame.rename(columns=names), **{f"{role}s": table_option})
    return getattr(data, f"{role}_table").kinds


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize("effect", [0, 1])
def test_aggregates_are_detected_by_content(role, effect):
    frame, _ = make_ratings(effect)
    ratings = frame.groupby("id")["rating"]
    aggregates = [
        ratings.mean(),
        ratings.mean().round(1),
        (ratings.mean() * 2).round(),
        -ratings.mean().rank(),
        (ratings.sum() + 3 * 2) / (ratings.size() + 2),
        ratings.size(),
        np.log(ratings.size()),
        ratings.sum(),
        pd.qcut(ratings.size(), 4, labels=["rare", "low", "mid", "high"]).astype(str),
    ]
    assert load_attribute_kinds(frame, role, dict(zip("abcdefghi", aggregates, strict=True))) == {}


def test_thresholded_mean_rating_is_detected():
    frame, _ = make_ratings(0)
    is_above_average = frame.groupby("id")["rating"].mean() > 3
    assert (
        load_attribute_kinds(
            frame,
            "item",
            {"a": is_above_average, "b": is_above_average.map({True: "top", False: "flop"})},
        )
        == {}
    )


@pytest.mark.parametrize("effect", [0, 0.3, 1])
def test_predictive_genuine_attributes_are_kept(effect):
    frame, quality = make_ratings(effect)
    attributes = {
        "price": quality,
        "genre": pd.qcut(quality, 3, labels=["a", "b", "c"]).astype(str),
        "brand": [f"b{n // 2}" for n in range(ID_COUNT)],
        "rating": np.resize(["PG", "R"], ID_COUNT),
        **dict.fromkeys(["page_count", "age_rating", "operating_cost"], np.arange(ID_COUNT) % 7),
    }
    assert list(load_attribute_kinds(frame, "item", attributes)) == list(attributes)


AGGREGATE_NAMES = ["average_rating", "numVotes", "Popularity", "review_count"]


@pytest.mark.parametrize("name", AGGREGATE_NAMES)
def test_aggregates_are_detected_by_name(name):
    frame, quality = make_ratings(0)
    assert load_attribute_kinds(frame, "item", {name: quality}) == {}


@pytest.mark.parametrize("name", AGGREGATE_NAMES)
def test_declared_kind_keeps_aggregate(name):
    frame, quality = make_ratings(0)
    kinds = load_attribute_kinds(frame, "item", {name: quality}, columns={name: "numeric"})
    assert kinds == {name: "numeric"}


@pytest.fixture
def data_with_leak(save):
    frame = make_ratings(0)[0].rename(columns={"id": "item", "other": "user"})
    items = save(frame.groupby("item")["rating"].mean().rename("x").to_csv(), "items.csv")
    return recarena.load(save(frame.to_csv(index=False)), items=items)


def test_leak_note_names_option_to_keep_column(data_with_leak):
    assert '`columns: {"x": "numeric"}`' in " ".join(data_with_leak.notes)


def test_resolved_spec_excludes_leaking_column(data_with_leak):
    assert recarena.load(data_with_leak.spec).item_table.kinds == {}
