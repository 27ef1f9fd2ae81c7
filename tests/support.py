"""Utilities that the tests of several packages share."""

import json
import os
import subprocess
import sys
import textwrap
import time
from copy import deepcopy

import numpy as np
import pandas as pd
import psutil

import in_process
import recarena
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.encoded import encode_dataset
from recarena.protocol.filters import Filter
from recarena.protocol.folds import make_folds

CLI_COMMAND = [sys.executable, "-m", "recarena"]
INITIAL_PYTHONPATH = os.environ.get("PYTHONPATH")


def create_linked_cache(directory, shared, sections=("environments", "kernels", "data")):
    """Create an empty cache whose `sections` are symlinks into the `shared` cache."""
    directory.mkdir(exist_ok=True)
    for section in sections:
        (shared / section).mkdir(parents=True, exist_ok=True)
        (directory / section).symlink_to((shared / section).resolve())
    return directory


def generate_ratings(users=80, items=60, density=0.3, seed=0):
    """Generate ratings by two groups of users. Each prefers the items of its own parity.

    Items with lower indices have more ratings, and higher ones.
    """
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((users, items)) < density * np.linspace(1.6, 0.4, items))
    preference = np.where(user % 2 == item % 2, 1, -1) + np.linspace(0.8, -0.8, items)[item]
    return pd.DataFrame(
        {
            "user": [f"u{n}" for n in user],
            "item": [f"i{n}" for n in item],
            "rating": np.clip(np.rint(3.2 + preference + rng.normal(0, 0.5, len(user))), 1, 5),
            "time": 1_600_000_000 + rng.integers(0, 500, len(user)) * 86_400,
        }
    )


_loaded_datasets = {}


def _load_cached(frame, **options):
    """Memoize `recarena.load` for small DataFrames, on which it takes most of a test's time."""
    tables = {"frame": frame, **options}
    if not all(isinstance(table, pd.DataFrame) and len(table) < 1000 for table in tables.values()):
        return recarena.load(frame, **options)
    key = tuple(
        (name, *table.dtypes.astype(str).items(), table.to_csv()) for name, table in tables.items()
    )
    if key not in _loaded_datasets:
        _loaded_datasets[key] = recarena.load(frame, **options)
    return deepcopy(_loaded_datasets[key])


def build_folds(frame, split, row_filter=None, seed=0, **options):
    """Load, encode and split `frame`. Return the encoded data set and its folds."""
    protocol = ProtocolConfig(split, row_filter or Filter())
    encoded = encode_dataset(_load_cached(frame, **options), seed, protocol.filter, split)
    return encoded, make_folds(encoded, protocol)


def decode_pairs(encoded, rows):
    """Return the original (user, item) ids of `rows`."""
    return list(zip(encoded.users.text[rows.users], encoded.items.text[rows.items], strict=True))


def format_score_tables(results):
    """Format the tables of `results` as CSV, without the columns of time and memory."""
    leaderboard = results.leaderboard.drop(columns=["fit_seconds", "score_seconds", "peak_mb"])
    trials = results.trials.drop(columns="seconds")
    return [
        table.to_csv()
        for table in (
            leaderboard,
            results.metrics,
            results.comparisons,
            trials,
            results.curves,
            results.fits,
        )
    ]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"`condition` is still false after {seconds} s"
        time.sleep(0.02)
    return value


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    """A working directory with ratings.csv, users.csv and items.csv."""

    def __init__(self, directory):
        self.directory = directory
        self.ratings = generate_ratings()
        self.ratings.to_csv(directory / "ratings.csv", index=False)
        indices = np.arange(80)
        users = {"user": [f"u{n}" for n in indices], "club": np.where(indices % 2, "odd", "even")}
        items = {
            "item": [f"i{n}" for n in indices],
            "genre": users["club"],
            "title": [f"Part {n}" for n in indices],
        }
        pd.DataFrame(users).to_csv(directory / "users.csv", index=False)
        pd.DataFrame(items).to_csv(directory / "items.csv", index=False)

    def write_file(self, name, text):
        (self.directory / name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return self.directory / name

    def write_experiment(self, **keys):
        """Write trial.yaml, untuned unless `tune` is given. A key set to None is omitted."""
        models = ["native.popular", "native.bias"]
        defaults = {"dataset": "ratings.csv", "models": models, "tune": False}
        content = {key: value for key, value in (defaults | keys).items() if value is not None}
        return self.write_file("trial.yaml", json.dumps(content, indent=1))

    def run(self, jobs=None, fresh=False, scheduler=None, **keys):
        options = {"jobs": jobs, "fresh": fresh, "scheduler": scheduler}
        return recarena.run(
            self.write_experiment(**keys), out=self.directory, report=False, **options
        )

    def run_cli(self, *arguments, status=0, **options):
        """Run a command and check its exit `status`. Any `options` are for `subprocess.run`."""
        arguments = [str(argument) for argument in arguments]
        needs_process = options or os.environ.get("PYTHONPATH") != INITIAL_PYTHONPATH
        if in_process.is_enabled and not needs_process:
            process = in_process.run_command(arguments)
        else:
            process = subprocess.run(
                [*CLI_COMMAND, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                **options,
            )
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stdout + process.stderr
        return process
