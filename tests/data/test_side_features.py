import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recarena.data.dataset import SideTable
from recarena.data.loading import load
from recarena.errors import InputError
from recarena.protocol.features import MAX_BINS, encode_features, label_groups

RATINGS = pd.DataFrame({"user": [1, 1, 2, 2], "item": [10, 11, 12, 13]})
PRODUCTS = """name,sku,brand,tags,price,launched,zip,link
Red Pen,10,Acme,office|red,"1,5",2020-01-31,02134,https://example.org/10
Red ink's jar,11,Acme,red,"2,5",2021-05-01,02134,https://example.org/11
Cup,12,NULL,,n/a,,99999,https://example.org/12
"""


def get_feature_sets(features):
    """Return the set of feature names for each id."""
    names = np.array(features.names)
    return [set(names[row.indices]) for row in features.matrix()]


@pytest.fixture
def products(tmp_path):
    (tmp_path / "products.csv").write_text(PRODUCTS)
    return tmp_path / "products.csv"


def test_attribute_kinds_are_inferred(products):
    data = load(RATINGS, items=products)
    assert data.item_table.kinds == {
        "name": "text",
        "brand": "categorical",
        "tags": "multi",
        "price": "numeric",
        "launched": "numeric",
        "zip": "categorical",
    }
    assert data.item_table.title == "name"
    first, _, last = data.item_table.frame.to_numpy().tolist()
    assert first == ["Red Pen", "Acme", ["office", "red"], 1.5, 2020, "02134"]
    assert pd.isna([last[1], last[3], last[4]]).all()


def test_resolved_table_spec_reloads_same_attributes(products):
    data = load(RATINGS, items=products)
    assert (data.spec.items.id, data.spec.items.columns["link"]) == ("sku", "ignore")
    assert load(RATINGS, items=data.spec.items).item_table.frame.equals(data.item_table.frame)


def test_declared_kinds_override_inferred_kinds(products):
    items = {"path": products, "columns": {"zip": "numeric", "tags": "ignore"}}
    kinds = load(RATINGS, items=items).item_table.kinds
    assert kinds["zip"] == "numeric"
    assert "tags" not in kinds


def test_encoding_keeps_only_features_shared_by_two_ids(products):
    table = load(RATINGS, items=products).item_table
    attributes, words = encode_features(table, pd.Index(["13", "11", "12", "10"]))
    shared = {"brand=Acme", "tags=red", "zip=02134"}
    assert get_feature_sets(attributes) == [set(), shared, set(), shared]
    assert get_feature_sets(words) == [set(), {"name=red"}, set(), {"name=red"}]
    assert [f.n_columns for f in encode_features(table, pd.Index(["10", "12"]))] == [0, 0]
    assert [(f.n_ids, f.n_columns) for f in encode_features(None, pd.Index(["1"]))] == [
        (1, 0),
        (1, 0),
    ]


def test_duplicate_ids_are_merged_independently_of_row_order():
    items = pd.DataFrame(
        {"genres": [["b, c"], ["a"], None], "size": [3, 2, None], "colour": [None, "red", "blue"]},
        index=pd.Index([10.0, 10.0, 11.0], name="item"),
    )
    for frame in (items, items[::-1]):
        data = load(RATINGS, items=frame)
        assert data.item_table.frame.loc["10"].tolist() == [["a", "b, c"], 2, "red"]
        assert "Merged 1 row" in " ".join(data.notes)


def test_tag_rows_are_merged_into_list():
    items = pd.DataFrame({"item": [10, 10, 11, 12], "tag": ["red", "big", "red", None]})
    table = load(RATINGS, items=items).item_table
    assert table.frame["tag"].to_dict() == {"10": ["big", "red"], "11": ["red"], "12": []}
    assert table.kinds == {"tag": "multi"}


def test_side_table_without_matching_ids_is_refused():
    with pytest.raises(InputError, match="none of the user ids"):
        load(RATINGS, users=pd.DataFrame({"user": ["u1"], "age": [30]}))


def test_groups_use_the_bands_of_the_features():
    ids = pd.Index([str(n) for n in range(13)])
    frame = pd.DataFrame({"year": np.arange(1990.0, 2002)}, ids[:12])
    table = SideTable(frame, {"year": "numeric"})
    labels = label_groups(table, "year", ids)
    assert labels.iloc[[0, 1, 11]].tolist() == ["1990 to 1991", "1990 to 1991", "2000 to 2001"]
    assert pd.isna(labels["12"])
    assert get_feature_sets(encode_features(table, ids)[0])[:12] == [
        {f"year={label}"} for label in labels[:12]
    ]
    with pytest.raises(InputError, match="did you mean 'year'"):
        label_groups(table, "yaer", ids)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.none() | st.integers(0, 20), st.lists(st.sampled_from("abc"))),
        min_size=1,
        max_size=30,
    ),
    st.randoms(use_true_random=False),
)
@pytest.mark.slow
def test_features_match_reference_in_any_row_order(rows, random):
    ids = pd.Index([str(n) for n in range(len(rows))])
    frame = pd.DataFrame(rows, ids, ["size", "tags"]).astype({"size": float})
    kinds = {"size": "numeric", "tags": "multi"}
    features = encode_features(SideTable(frame, kinds), ids)[0]
    shuffled = encode_features(
        SideTable(frame.loc[random.sample(list(ids), len(ids))], kinds), ids
    )[0]
    assert (features.names, get_feature_sets(features)) == (
        shuffled.names,
        get_feature_sets(shuffled),
    )
    assert sum(name.startswith("size") for name in features.names) <= MAX_BINS
    for (size, tags), names in zip(rows, get_feature_sets(features), strict=True):
        shared = {f"tags={t}" for t in tags if sum(t in other_tags for _, other_tags in rows) > 1}
        assert shared <= names
        for band in names - shared:
            bounds = band.removeprefix("size=").split(" to ")
            assert int(bounds[0]) <= size <= int(bounds[-1])
