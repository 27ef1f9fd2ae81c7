"""Converting the caller's ids to the codes of a fitted model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd

from recarena.data.io.ids import ANONYMOUS_ID, find_ids


@dataclass(frozen=True)
class IdMapping:
    """The users or the items, by code. All unknown ids share `unknown_code`."""

    values: pd.Index  # as the caller wrote them
    text: pd.Index

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        text = pd.Index(content["text"])
        return cls(text if content["values"] is None else pd.Index(content["values"]), text)

    def to_json(self) -> dict[str, Any]:
        """Keep the caller's own type where JSON can hold it."""
        values = self.values.tolist()
        text = self.text.tolist()
        is_serializable = {*map(type, values)} <= {int, float, str}
        return {"text": text, "values": values if is_serializable and values != text else None}

    @property
    def unknown_code(self) -> int:
        return len(self.text)

    @property
    def is_anonymous(self) -> bool:
        """Whether the data had no column of these ids, so that a caller's ids mean nothing."""
        return len(self.text) == 1 and self.text[0] == ANONYMOUS_ID

    def encode(self, ids: Any) -> np.ndarray:
        if self.is_anonymous:
            return np.zeros(len(ids), np.int32)
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        # A dictionary is many times quicker than an index for the few ids of one request.
        exact_codes = map(self._codes_by_text.get, map(str, ids), repeat(-1))
        codes = np.fromiter(exact_codes, np.int32, len(ids))
        misses = np.flatnonzero(codes < 0)
        if len(misses):  # an id may be spelt otherwise, as 7.0 for 7
            matches = find_ids(self.text, [ids[index] for index in misses])
            codes[misses] = np.where(matches < 0, self.unknown_code, matches)
        return codes

    @cached_property
    def _codes_by_text(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.text.tolist())}
