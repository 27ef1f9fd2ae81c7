"""Thread pools, for calls that block on jobs and for NumPy or Arrow code that releases the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import numpy as np
import pyarrow as pa

from recarena_adapters.arrays import iter_slices

CHUNK_ROWS = 1 << 17  # a chunk's temporary arrays stay in the processor's cache
MIN_THREADED_ROWS = 1_000_000


def thread_map[T](function: Callable[..., T], *arguments: Iterable[Any], row_count: int) -> list[T]:
    """Like `map`, on threads if `row_count` is at least `MIN_THREADED_ROWS`."""
    if row_count < MIN_THREADED_ROWS:
        return list(map(function, *arguments, strict=True))
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        return list(executor.map(function, *arguments))


@contextmanager
def submit_all[T](
    function: Callable[[Any], T], values: Iterable[Any], thread_count: int
) -> Iterator[list[Future[T]]]:
    """Yield a future for each of `values`. On exit, cancel pending calls without waiting."""
    executor = ThreadPoolExecutor(max(thread_count, 1))
    try:
        yield [executor.submit(copy_context().run, function, value) for value in values]
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def map_concurrently[T](
    function: Callable[[Any], T], values: Iterable[Any], thread_count: int
) -> list[T]:
    """Like `map`, on `thread_count` threads, for calls that block on jobs."""
    with submit_all(function, values, thread_count) as futures:
        return [future.result() for future in futures]


def chunked_apply(
    compute: Callable[[slice], np.ndarray], row_count: int, dtype: type
) -> np.ndarray:
    """Compute a value for each row, a chunk of rows at a time."""
    values: np.ndarray = np.empty(row_count, dtype)

    def fill_chunk(chunk: slice) -> None:
        values[chunk] = compute(chunk)

    thread_map(fill_chunk, iter_slices(row_count, CHUNK_ROWS), row_count=row_count)
    return values


def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Compute `table[codes]` in parallel."""
    return chunked_apply(lambda chunk: table.take(codes[chunk]), len(codes), table.dtype.type)
