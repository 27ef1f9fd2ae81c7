"""The time, memory and threads that a job may use."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import Field

from recarena._utils.schema import Schema
from recarena.errors import ModelFailure


class Limits(Schema):
    seconds: float | None = Field(default=None, gt=0)
    memory_mb: float | None = Field(default=None, gt=0)
    threads: int = Field(default=1, ge=1)


class MemoryBudget:
    """Divides a machine's memory into a slot for each job. A large job takes several slots."""

    def __init__(self, total_mb: float, slots: int) -> None:
        self._slot_mb = total_mb / slots
        self._slot_count = slots
        self._free_slots = threading.Semaphore(slots)
        self._acquire_lock = threading.Lock()

    def run[T](self, job: Callable[[float], T], needed_mb: float) -> T:
        """Call `job(limit_mb)`, and again with twice the memory whenever it runs out."""
        slot_count = math.ceil(needed_mb / self._slot_mb) or 1
        while True:
            slot_count = min(slot_count, self._slot_count)
            with self._acquire_slots(slot_count):
                try:
                    return job(slot_count * self._slot_mb)
                except ModelFailure as failure:
                    if failure.status != "out_of_memory" or slot_count == self._slot_count:
                        raise
            slot_count *= 2

    @contextmanager
    def _acquire_slots(self, slot_count: int) -> Iterator[None]:
        with self._acquire_lock:  # two jobs that each held some of their slots would deadlock
            for _ in range(slot_count):
                self._free_slots.acquire()
        try:
            yield
        finally:
            self._free_slots.release(slot_count)
