"""What any release wrote still opens whole, and still gives a report."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recarena import Results
from recarena.report.sections.verdict import build_verdict
from recarena.report.write import write_report

ROOT = Path(__file__).parents[2]
FORMATS = sorted(ROOT.glob("tests/formats/format-*"))
PUBLISHED = [path.parent for path in sorted(ROOT.glob("results/[!.]*/manifest.json"))]


@pytest.mark.parametrize("directory", FORMATS + PUBLISHED, ids=lambda directory: directory.name)
def test_stored_values_are_read_unchanged(directory):
    results = Results.read(directory)
    for file in directory.glob("*.csv"):
        for name, stored in pd.read_csv(file, dtype=str, keep_default_na=False).items():
            read = getattr(results, file.stem)[name]
            if pd.api.types.is_string_dtype(read):
                assert read.tolist() == stored.tolist()
            else:
                numbers = stored.replace({"": "nan", "True": "1", "False": "0"}).map(float)
                np.testing.assert_array_equal(read.astype(float), numbers.astype(float))
    assert set(results.leaderboard["model"]) == {model.name for model in results.manifest.models}


def test_format_1_migration_fills_implied_fields():
    results = Results.read(ROOT / "tests/formats/format-1")
    stored = json.loads((results.folder / "manifest.json").read_text())
    assert results.manifest.folds[0].users_evaluated == stored["folds"][0]["users_judged"]
    assert results.manifest.get_metric("rmse").sign == -1
    ranked = results.leaderboard.query("status == 'ok'")
    expected = [params for row in ranked["params"] for params in json.loads(row)]
    assert [*map(json.loads, results.fits["params"])] == expected
    assert results.leaderboard["seed_sd"].isna().all()
    assert "for these fits only" in build_verdict(results)
    assert set(results.trials["objective"]) == {stored["rank_by"]}


@pytest.mark.parametrize("directory", FORMATS, ids=lambda directory: directory.name)
@pytest.mark.slow
def test_each_format_renders_report(directory, tmp_path):
    results = Results.read(directory)
    page = write_report(results, tmp_path).read_text()
    assert f"{results.leaderboard[results.manifest.rank_by][0]:.4f}" in page


def test_seed_sd_of_format_3_is_converted_from_a_standard_error(tmp_path):
    directory = shutil.copytree(ROOT / "tests/formats/format-3", tmp_path / "results")
    stored = Results.read(directory).leaderboard["seed_sd"]
    manifest = json.loads((directory / "manifest.json").read_text())
    (directory / "manifest.json").write_text(json.dumps(manifest | {"seeds": 4}))
    assert stored.max() > 0
    assert Results.read(directory).leaderboard["seed_sd"].tolist() == (2 * stored).tolist()


@pytest.mark.parametrize(("number", "expected"), [(1, None), (2, None), (3, None), (4, 1)])
def test_versions_are_unknown_before_format_4(number, expected):
    manifest = Results.read(ROOT / f"tests/formats/format-{number}").manifest
    members = [member for model in manifest.models for member in model.members]
    assert manifest.protocol_version == expected
    assert {record.adapter_version for record in (*manifest.models, *members)} == {expected}
