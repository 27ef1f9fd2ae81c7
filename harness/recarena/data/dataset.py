"""The loaded data set and its components."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from recarena._utils.parallel import thread_map
from recarena.data.io.ids import LIST_DELIMITER, count_named_ids
from recarena.data.spec import ContextKind, DataSpec

Kind = Literal["categorical", "multi", "numeric", "text"]
PREVIEW_ROWS = 5


@dataclass(frozen=True)
class Interactions:
    """Interactions as parallel arrays. A column that the data lacks is None."""

    users: np.ndarray  # int32 positions in the list of user ids
    items: np.ndarray  # int32 positions in the list of item ids
    ratings: np.ndarray | None = None  # float64, NaN where the row is unrated
    counts: np.ndarray | None = None  # float64, above 0, and multiplied by any event's weight
    times: np.ndarray | None = None  # float64 seconds since 1970, never NaN
    targets: np.ndarray | None = None  # bool, if events have types: those that count as hits
    values: np.ndarray | None = None  # float64 revenue, at least 0
    positions: np.ndarray | None = None  # float64, if rows are `ordered`: by time, then by line
    # Rows x fields: indices into each field's values. If this is set, rows are never merged.
    # Labelled rows have it even if there is no field.
    context: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.users)

    @property
    def order(self) -> np.ndarray | None:
        """The sort key for chronological order: `positions`, else `times`, else None."""
        return self.times if self.positions is None else self.positions

    @property
    def rated(self) -> np.ndarray:
        """A mask of the rows that have a rating."""
        return np.zeros(len(self), bool) if self.ratings is None else ~np.isnan(self.ratings)

    @property
    def observed_ratings(self) -> np.ndarray:
        return np.empty(0) if self.ratings is None else self.ratings[self.rated]

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by a mask or by positions."""
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows

        def take_column(column: np.ndarray | None) -> Any:
            return None if column is None else column.take(positions, axis=0)

        return type(self)(*thread_map(take_column, vars(self).values(), row_count=len(positions)))


@dataclass(frozen=True)
class DropCount:
    """How many rows were dropped or merged for one reason."""

    reason: str
    rows: int


@dataclass(frozen=True)
class ContextField:
    """A context column. Its values are sorted, and a list is stored as its sorted items, joined."""

    name: str
    kind: ContextKind
    values: pd.Index  # text or numbers; index 0 is the missing value

    def format_values(self) -> pd.Index:
        return self.values.str.replace(LIST_DELIMITER, "|") if self.kind == "multi" else self.values


@dataclass(frozen=True)
class SideTable:
    """Attributes of users or of items, indexed by the id as text. A `multi` cell is a list."""

    frame: pd.DataFrame
    kinds: Mapping[str, Kind]
    title: str | None = None  # the column that holds a readable name
    vectors: pd.DataFrame | None = None  # embeddings, for the ids that have one
    embedder: str | None = None  # the language model that will compute `vectors`


@dataclass(frozen=True)
class Dataset:
    """A data set as `recarena.load` read it: nothing is merged, filtered or split yet.

    Pass it to `Model.fit`, or to `recarena.run` as the experiment's `dataset`.

    Attributes
    ----------
    name : str
        The built-in name, or the file's name without its suffix.
    interactions : pandas.DataFrame
        One row for each interaction. `rows` holds the same as arrays of positions.
    user_ids, item_ids : pandas.Index
        The distinct ids: text from a file, or the caller's own values from a DataFrame.
        Labelled rows that have no user, or no item, share the id "".
    user_table, item_table : SideTable or None
        The attributes: `frame` holds them by id, and `kinds` says how each column is used.
    scale : (float, float) or None
        The lowest and the highest rating, if they were declared.
    all_positive : bool
        Whether every row is a positive whatever its rating, as is Book-Crossing's convention.
    context : tuple of ContextField
        The `name` and the `kind` of each column of context.
    clicks : bool
        Whether the rows have labels of 0 and 1 in place of ratings.
    dropped : tuple of DropCount
        The `reason` for each kind of row that was left out, and the number of `rows`.
    notes : tuple of str
        How the data was read, a sentence each.
    copy, citation : str
        For a built-in data set, whether this copy is the original, and what to cite.
    spec : DataSpec
        The options, with every guess written out. `load(data.spec)` reads a file the same way.

    Examples
    --------
    >>> import pandas as pd
    >>> import recarena
    >>> frame = pd.DataFrame({"user": ["ann", "bo", None], "item": [1, 1, 2], "stars": [5, 3, 4]})
    >>> data = recarena.load(frame)
    >>> data.interactions
      user  item  rating
    0  ann     1     5.0
    1   bo     1     3.0
    >>> data.dropped
    (DropCount(reason='no user', rows=1),)
    >>> data.spec.columns.rating
    'stars'
    """

    name: str
    rows: Interactions
    user_ids: pd.Index
    item_ids: pd.Index
    user_table: SideTable | None = None
    item_table: SideTable | None = None
    scale: tuple[float, float] | None = None
    all_positive: bool = False
    dropped: tuple[DropCount, ...] = ()  # with `rows`, these add up to the input's rows
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()  # suggested options
    copy: str = ""
    citation: str = ""
    context: tuple[ContextField, ...] = ()
    clicks: bool = False  # whether the ratings are labels
    test_sets: Mapping[str, np.ndarray] = field(default_factory=dict)  # masks over `rows`
    item_titles: pd.Index | None = None  # aligned with `item_ids`, if the rows have titles
    min_utc_offset: float = 0  # the lowest UTC offset of the time column, in seconds
    found_files: tuple[str, ...] = ()  # the side tables that were detected by file name
    spec: DataSpec | None = None  # its paths are as the caller wrote them

    def __repr__(self) -> str:
        return f"<Dataset {self._format_summary()}>"

    def _repr_html_(self) -> str:
        head = replace(self, rows=self.rows.take(np.arange(min(len(self.rows), PREVIEW_ROWS))))
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = head.interactions.to_html(index=False, escape=True)
        return (
            f"<p><strong>{html.escape(self._format_summary())}</strong></p>{table}<ul>{notes}</ul>"
        )

    def _format_summary(self) -> str:
        counts = (
            f"{count_named_ids(self.user_ids):,} users, {count_named_ids(self.item_ids):,} items"
        )
        return f"{self.name}: {len(self.rows):,} rows, {counts}"

    @property
    def interactions(self) -> pd.DataFrame:
        """The rows in the caller's ids: user, item and, where present, rating, count, time, etc."""
        rows = self.rows
        columns = {
            "user": self.user_ids[rows.users],
            "item": self.item_ids[rows.items],
            "label" if self.clicks else "rating": rows.ratings,
            "count": rows.counts,
            "time": None if rows.times is None else pd.to_datetime(rows.times, unit="s"),
            "target": rows.targets,
            "value": rows.values,
        }
        frame = pd.DataFrame({name: c for name, c in columns.items() if c is not None})
        return pd.concat([frame, build_context_frame(self.context, rows)], axis=1)


def build_context_frame(fields: Sequence[ContextField], rows: Interactions) -> pd.DataFrame:
    """Decode the context of `rows` into a DataFrame with a column for each field."""
    cells = () if rows.context is None else rows.context.T
    return pd.DataFrame(
        {f.name: f.format_values()[codes] for f, codes in zip(fields, cells, strict=True)}
    )
