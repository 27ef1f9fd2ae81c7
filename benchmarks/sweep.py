"""Runs the same operations on every data set and shape, to reveal superlinear costs."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
from rich.progress import track

from benchmarks.common import select_test_rows, time_call
from benchmarks.generated import SHAPES
from recarena._utils.console import notices
from recarena.protocol.fold import Fold

REAL_DATASETS = {
    "ML-100K": "movielens-100k",
    "ML-1M": "movielens-1m",
    "Book-Crossing": "book-crossing",
}
SAMPLED_USERS = 1000


@dataclass(frozen=True)
class Cost:
    seconds: tuple[float, ...]  # of each step
    megabytes: float

    def __str__(self) -> str:
        seconds = " + ".join(map(_format_number, self.seconds))
        return f"{seconds} s, {_format_number(self.megabytes)} MB"


# Each operation's label, with its cost on one data set or the reason that it did not run.
Costs = Iterator[tuple[str, Cost | str]]


@dataclass(frozen=True)
class CostRow:
    work: str
    costs: Mapping[str, Cost | str]  # by data set

    def format_cells(self) -> dict[str, str]:
        return {"Work": self.work} | {name: str(cost) for name, cost in self.costs.items()}


def sweep_datasets(measure_dataset: Callable[[Any], Costs]) -> Iterator[CostRow]:
    """Call `measure_dataset` with each `dataset` setting, and yield one row for each operation."""
    datasets = REAL_DATASETS | {name: shape.write_files() for name, shape in SHAPES.items()}
    columns = {
        name: dict(measure_dataset(dataset))
        for name, dataset in track(datasets.items(), console=notices, auto_refresh=False)
    }
    for work in dict.fromkeys(work for column in columns.values() for work in column):
        yield CostRow(work, {name: column.get(work, "") for name, column in columns.items()})


def sample_test_users(fold: Fold) -> Fold:
    """Keep the first `SAMPLED_USERS` test users: a random sample, as ids are in hash order."""
    return select_test_rows(fold, fold.test.users <= fold.test_users[:SAMPLED_USERS][-1])


def measure_cost[T](action: Callable[..., T], *arguments: Any) -> tuple[Cost, T]:
    """Call `action`. Return its time and its peak increase in RSS, and its result."""
    # Release freed memory, whose reuse would not raise the RSS. Only glibc has `malloc_trim`.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    get_memory_info = psutil.Process().memory_info
    before = peak = get_memory_info().rss
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(time_call, lambda: action(*arguments))
        while not wait([future], timeout=0.005).done:
            peak = max(peak, get_memory_info().rss)
    seconds, value = future.result()
    return Cost((seconds,), (peak - before) / 1e6), value


def _format_number(number: float) -> str:
    """Format to two significant digits and at most three decimals."""
    return f"{float(f'{round(number, 3):.2g}'):g}"
