"""The data that an adapter receives. Ids are dense integers from 0, in arbitrary order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from recarena_adapters.arrays import build_dense_index, find_row_starts

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Weight = Literal["binary", "log", "raw"]
DAY = 86_400  # times are in seconds
CLUSTER_FIELD_PREFIX = "embedding cluster"  # name prefix of attributes derived from `item_vectors`
UNIT_QUANTILE = 0.1  # not the minimum, which a single outlier would determine


def compute_count_unit(counts: np.ndarray) -> float:
    """Return the count that gets a weight of 1."""
    return float(np.quantile(counts, UNIT_QUANTILE, method="lower"))


def _build_csr(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple
) -> csr_matrix:
    from scipy.sparse import csr_matrix

    # A copy, because libraries change the matrices that they are given.
    return csr_matrix((values, columns, find_row_starts(rows, shape[0])), shape=shape, copy=True)


@dataclass(frozen=True)
class Context:
    """Context features, such as the weather, with a cell for each row and field.

    A cell holds one column, several if the field has lists, or none if its value is missing or
    is not in the training rows. Numeric fields are binned, in ascending order.

    Attributes
    ----------
    cells : ndarray of int, shape (rows, fields)
        `cells + offsets` gives each cell's row in `values()`.
    fields : ndarray of int
        Each column's field.
    numbers : ndarray of float
        Each column's lowest value, or NaN if its field is not numeric.
    names : tuple of str
        The fields' names.

    Examples
    --------
    >>> cells, offsets, starts = np.array([[1], [0]]), np.array([0]), np.array([0, 1, 3])
    >>> columns, fields, numbers = np.array([0, 0, 1]), np.array([0, 0]), np.full(2, np.nan)
    >>> company = Context(cells, offsets, starts, columns, fields, numbers, ("company",))
    >>> company.matrix().toarray().tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """

    cells: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray  # CSR row pointers into `columns`, by value
    columns: np.ndarray
    fields: np.ndarray
    numbers: np.ndarray
    names: tuple[str, ...]

    def take(self, rows: np.ndarray | slice) -> Context:
        """Select rows by a mask, indices or a slice."""
        return replace(self, cells=self.cells[rows])

    def values(self) -> csr_matrix:
        """Build a CSR matrix of distinct cell values x columns. A list's weights sum to 1."""
        sizes = np.diff(self.starts)
        value_rows = np.arange(len(sizes)).repeat(sizes)
        weights = 1 / sizes.repeat(sizes)
        shape = len(sizes), len(self.fields)
        return _build_csr(weights.astype(np.float32), value_rows, self.columns, shape)

    def matrix(self) -> csr_matrix:
        """Build a CSR matrix of rows x columns."""
        value_indices = (self.cells + self.offsets).ravel()
        rows = np.arange(len(self.cells))
        shape = (len(self.cells), len(self.starts) - 1)
        ones = np.ones(len(value_indices), np.float32)
        return _build_csr(ones, rows.repeat(len(self.names)), value_indices, shape) @ self.values()


@dataclass(frozen=True)
class Pairs:
    """User-item pairs.

    Parameters
    ----------
    users, items : ndarray of int
    times : ndarray of float, optional
        In seconds since 1970, if the data has times.
    context : Context, optional

    Examples
    --------
    >>> len(Pairs(users=np.array([0, 0]), items=np.array([3, 4])))
    2
    """

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray | None = None
    context: Context | None = None

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray | slice) -> Pairs:
        """Select pairs by a mask, indices or a slice."""
        times = None if self.times is None else self.times[rows]
        context = self.context.take(rows) if self.context else None
        return Pairs(self.users[rows], self.items[rows], times, context)


@dataclass(frozen=True)
class Features:
    """Dummy-coded attributes: id `owners[j]` has column `columns[j]`, sorted by id.

    Column `c` means that attribute `field_names[fields[c]]` has the value `labels[c]`. An id may
    have any number of columns of one field, or none. Numeric attributes are binned.

    Examples
    --------
    >>> owners, columns, fields = np.array([[0, 1], [1, 0], [0, 0]])
    >>> genres = Features(2, owners, columns, fields, ("drama", "horror"), ("genre",))
    >>> genres.names, genres.matrix().toarray().tolist()
    (['genre=drama', 'genre=horror'], [[0.0, 1.0], [1.0, 0.0]])
    """

    n_ids: int
    owners: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    fields: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    labels: tuple[str, ...] = ()
    field_names: tuple[str, ...] = ()

    @property
    def n_columns(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        """Each column as `attribute=value`."""
        return [f"{self.field_names[f]}={v}" for f, v in zip(self.fields, self.labels, strict=True)]

    def matrix(self) -> csr_matrix:
        """Build a float32 CSR matrix of ids x columns, with 1 where the id has the column."""
        ones = np.ones(len(self.owners), np.float32)
        return _build_csr(ones, self.owners, self.columns, (self.n_ids, self.n_columns))

    def beside(self, other: Features | None) -> Features:
        """Append the columns of `other`, which must describe the same ids."""
        if other is None:
            return self
        owners = np.append(self.owners, other.owners)
        order = np.argsort(owners, kind="stable")
        return Features(
            self.n_ids,
            owners[order],
            np.append(self.columns, other.columns + self.n_columns)[order],
            np.append(self.fields, other.fields + len(self.field_names)),
            self.labels + other.labels,
            self.field_names + other.field_names,
        )

    def take(self, ids: np.ndarray, columns: np.ndarray) -> Features:
        """Select by the boolean masks `ids` and `columns`, and renumber both from 0."""
        entry_mask = ids[self.owners] & columns[self.columns]
        used_fields, fields = np.unique(self.fields[columns], return_inverse=True)
        return Features(
            n_ids=int(ids.sum()),
            owners=build_dense_index(ids)[self.owners[entry_mask]],
            columns=build_dense_index(columns)[self.columns[entry_mask]],
            fields=fields.astype(np.int32),
            labels=tuple(self.labels[c] for c in np.flatnonzero(columns)),
            field_names=tuple(self.field_names[f] for f in used_fields),
        )


@dataclass(frozen=True)
class Sequences:
    """Every event, repeats included, sorted by user and then by time.

    A user's events are ``starts[user]:starts[user + 1]``. Simultaneous events are shuffled,
    unless the data is `ordered`.

    Attributes
    ----------
    starts : ndarray of int, shape (n_users + 1,)
    users, items : ndarray of int32
    times : ndarray of float64
        For `ordered` data without times: 0 at each user's last event or basket, then -1, -2...
    targets : ndarray of bool
        Whether each event's type counts as a hit. All true if the data has no event types.
    ordered : bool
        False if the data has neither times nor an order, so that all the times are 0.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> from recarena_adapters import Adapter
    >>> class Show(Adapter):
    ...     def fit(self, train):
    ...         print(len(train), train.sequences().times)
    ...     def score(self, users):
    ...         return np.zeros((len(users), 2))
    >>> log = pd.DataFrame({"user": "a", "item": [*"xyx"], "timestamp": [30, 20, 10]})
    >>> _ = recarena.model(Show).fit(log)
    2 [10. 20. 30.]
    """

    starts: np.ndarray
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    targets: np.ndarray
    ordered: bool = True


class Events(NamedTuple):
    """The columns of individual events, before each pair's are merged. None means the default."""

    rows: np.ndarray | None = None  # each event's row in a `Train`
    times: np.ndarray | None = None
    targets: np.ndarray | None = None
    positions: np.ndarray | None = None


@dataclass(frozen=True)
class Train:
    """The rows that a model learns from: each pair once, sorted by user and then by item.

    Every id below `n_users` and `n_items` has a row, unless the adapter sets `scores_cold`: then
    ids that have only features are included too.

    Attributes
    ----------
    users, items : ndarray of int32
    ratings : ndarray of float32
        NaN where a positive has no rating.
    counts : ndarray of float32, or None
        Such as plays or purchases, times their events' weights.
    times : ndarray of float64, or None
        In seconds since 1970.
    n_users, n_items : int
    scale : (float, float) or None
        The lowest and the highest rating.
    unrated : Pairs
        For a rating model, the interactions without a rating, in the same order.
    user_features, item_features : Features
    item_words : Features
        The words of titles and other text, with a field for each text column.
    item_vectors : ndarray of float32, shape (n_items, size), or None
        The items' embeddings, centred and of length 1, or 0 for an item without one. Their
        clusters are among `item_features`.
    clicks : bool
        Whether the ratings are labels of 0 and 1, so that a prediction is a probability.
    seed, threads : int

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> from recarena_adapters import Adapter
    >>> class Show(Adapter):
    ...     def fit(self, train):
    ...         print(len(train), train.matrix().shape)
    ...     def score(self, users):
    ...         return np.zeros((len(users), 2))
    >>> _ = recarena.model(Show).fit(pd.DataFrame({"user": [*"abc"], "item": [*"xyx"]}))
    3 (3, 2)
    """

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    counts: np.ndarray | None
    times: np.ndarray | None
    n_users: int
    n_items: int
    scale: tuple[float, float] | None
    unrated: Pairs
    user_features: Features
    item_features: Features
    item_words: Features
    seed: int = 0
    threads: int = 1
    item_vectors: np.ndarray | None = None
    clicks: bool = False
    _load_observations: Callable[[], tuple[Pairs, np.ndarray]] | None = field(
        default=None, repr=False
    )
    _load_events: Callable[[], Events] | None = field(default=None, repr=False)
    _load_low_rated: Callable[[], Pairs] | None = field(default=None, repr=False)
    _count_unit: float | None = field(default=None, repr=False)  # the count with weight 1
    _user_seeds: np.ndarray | None = field(default=None, repr=False)  # a hash of each user's id

    def __len__(self) -> int:
        return len(self.users)

    def weights(self, weight: Weight) -> np.ndarray:
        """Return a float32 weight for each row: 1, log2(1 + count) or the count.

        Counts are divided by their 10th percentile, so that their unit does not matter. That is 1
        in most logs of plays or purchases. Without counts, every weight is 1.
        """
        if weight == "binary" or self.counts is None:
            return np.ones(len(self), np.float32)
        counts = self.counts / (self._count_unit or compute_count_unit(self.counts))
        return np.log2(1 + counts) if weight == "log" else counts

    def matrix(self, values: np.ndarray | None = None) -> csr_matrix:
        """Build a users x items CSR matrix that holds a value for each row, by default 1."""
        values = self.weights("binary") if values is None else values
        return _build_csr(values, self.users, self.items, (self.n_users, self.n_items))

    def observations(self) -> tuple[Pairs, np.ndarray]:
        """Return a rating model's training pairs, and their ratings or labels.

        If the data has context or labels, a pair occurs once per observation, with its `context`,
        whereas `ratings` holds each pair's mean. Otherwise these are the training rows.
        """
        if self._load_observations:
            return self._load_observations()
        return Pairs(self.users, self.items, self.times), self.ratings

    def low_rated(self) -> csr_matrix:
        """Build a CSR matrix with 1 for each rating that is too low to count as a positive."""
        pairs = self._load_low_rated() if self._load_low_rated else self.unrated.take(slice(0))
        ones = np.ones(len(pairs), np.float32)
        return _build_csr(ones, pairs.users, pairs.items, (self.n_users, self.n_items))

    def sequences(self) -> Sequences:
        """Return the individual events that were merged into the training rows.

        A random split merges a pair's events first, which leaves one event at the latest time.
        """
        rows, times, targets, positions = (
            self._load_events() if self._load_events else Events(None, self.times)
        )
        users, items = (ids if rows is None else ids[rows] for ids in (self.users, self.items))
        ordered = times is not None or positions is not None
        # Break ties by a hash: ordering simultaneous events by id would be a learnable pattern.
        seeds = users if self._user_seeds is None else self._user_seeds[users]
        tie_breakers = (
            items.view(np.uint32) * 0x9E3779B1 ^ seeds.view(np.uint32) * 0x85EBCA77
        ) * 0xC2B2AE3D
        order = np.lexsort(
            [tie_breakers, *(key for key in (times, positions) if key is not None), users]
        )
        starts = find_row_starts(users, self.n_users)
        if times is not None:
            times = times[order]
        elif positions is not None:
            steps = np.cumsum(np.diff(positions[order], prepend=np.nan) != 0, dtype=float)
            times = steps - steps[starts[1:][users] - 1]
        else:
            times = np.zeros(len(users))
        targets = np.ones(len(users), bool) if targets is None else targets[order]
        return Sequences(starts, users, items[order], times, targets, ordered)
