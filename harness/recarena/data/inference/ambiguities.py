"""Collect a table's ambiguities, so that one error reports them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from recarena.errors import InputError


class AmbiguityCollector:
    def __init__(self, source: str) -> None:
        self._source = source
        self._messages: list[str] = []  # each without its prefix, `source`

    def add(self, message: str) -> None:
        self._messages.append(f": {message}")

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record an InputError from the block as an ambiguity, and suppress it."""
        try:
            yield
        except InputError as error:
            self._messages.append(str(error).removeprefix(self._source))

    def raise_if_any(self) -> None:
        if len(self._messages) == 1:
            raise InputError(self._source + self._messages[0])
        if self._messages:
            lines = (f"\n- {message.lstrip(':, ')}" for message in self._messages)
            raise InputError(
                f"{self._source} raises {len(self._messages)} questions:{''.join(lines)}"
            )
