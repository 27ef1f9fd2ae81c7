"""When results cannot be reloaded, the error names the missing file."""

from pathlib import Path

import pandas as pd
import pytest

from recarena import InputError
from recarena.reproduce.load_run import load_run

ROOT = Path(__file__).parents[2]
ADAPTER = """
from recarena_adapters.native.baselines import Popular

class Mine(Popular):
    def fit(self, train):
        import helper
        super().fit(train)
"""


def reload_run(directory, files=None):
    return load_run(directory, files, consent=lambda actions: None)


def test_missing_helper_module_is_named(project):
    project.write_file("mine.py", ADAPTER)
    helper = project.write_file("helper.py", "")
    results = project.run(models=["./mine.py:Mine"])
    helper.unlink()
    with pytest.raises(InputError, match=r"no file .*helper\.py, which mine\.py imports"):
        reload_run(results.folder)


def test_missing_module_of_a_metric_is_named(project):
    project.write_file("metrics.py", "import helper")
    with pytest.raises(InputError, match=r"no helper\.py is beside it"):
        project.run(metrics=["./metrics.py:Mine@5"])


def test_missing_side_table_is_named(project):
    Path("data").mkdir()
    Path("ratings.csv").rename("data/ratings.csv")
    pd.read_csv("items.csv").to_csv("data/movies.csv", index=False)
    results = project.run(dataset="data")
    Path("data/movies.csv").unlink()
    with pytest.raises(InputError, match=r"movies\.csv"):
        reload_run(results.folder)


@pytest.mark.parametrize(
    ("name", "source"), [("online-retail", "archive.ics.uci.edu"), ("depaulmovie", "CARSKit")]
)
def test_missing_data_error_names_its_source(tmp_path, name, source):
    with pytest.raises(InputError, match=f"The data comes from: .*{source}"):
        reload_run(ROOT / "results" / name, tmp_path)
