"""Format 1 stored no metadata of its metrics or its split, so the migration supplies it."""

import json
from pathlib import Path

import pytest

from recarena.results.migration import migrate_manifest

MANIFEST_PATH = Path(__file__).parents[1] / "formats/format-1/manifest.json"


@pytest.fixture
def manifest():
    return json.loads(MANIFEST_PATH.read_text())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mae", (-1, True, True)),
        ("recall@20", (1, False, True)),
        ("gini@10", (-1, False, False)),
        ("coverage@10", (1, False, False)),
    ],
)
def test_format_1_metric_gains_metadata(manifest, name, expected):
    (record,) = migrate_manifest(manifest | {"metrics": [name]})["metric_info"]
    assert record.name == name
    assert (record.sign, record.of_ratings, record.accuracy) == expected


@pytest.mark.parametrize(
    ("split", "description", "cold", "filters_training"),
    [
        ({"method": "kfold", "folds": 3}, "3-fold", "", False),
        ({"method": "leave_last", "n": 2}, "last 2 interactions", "", False),
        ({"method": "temporal", "share": None}, "latest 20%", "", True),
        ({"method": "temporal", "date": "2020-01-01T00:00:00"}, "a given date", "", True),
        ({"method": "cold_items", "share": 0.1}, "10% of the items", "items", False),
        ({"method": "official", "sets": ["ua", "ub"]}, "(ua and ub)", "", False),
    ],
)
def test_format_1_split_gains_metadata(manifest, split, description, cold, filters_training):
    manifest["experiment"]["split"] = split
    record = migrate_manifest(manifest)["split"]
    assert description in record.description
    assert (record.cold, record.filters_training) == (cold, filters_training)
