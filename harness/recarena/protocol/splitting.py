"""The contract between the harness and a splitter."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from recarena._utils.parallel import chunked_apply
from recarena._utils.schema import Schema
from recarena._utils.text import get_first_line
from recarena.data.dataset import Dataset, Interactions
from recarena.data.loading import load
from recarena.data.spec import DataSpec
from recarena.protocol.id_encoding import IdIndex, mask_pair_starts, mix_hashes

MAX_FOLDS = 100


@dataclass(frozen=True)
class Partition:
    """One fold, as boolean masks over the rows. A row in neither mask is left out.

    Parameters
    ----------
    train, test : ndarray of bool
    validation : ndarray of bool, optional
        The training rows to tune on. By default the validation splitter chooses them.
    history : ndarray of bool, optional
        Rows of the test users, who then have no training row, that models fold in to score them.

    Examples
    --------
    >>> import numpy as np
    >>> days = np.array([1, 2, 3, 4])
    >>> Partition(train=days < 3, test=days == 3).test.tolist()
    [False, False, True, False]
    """

    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None
    history: np.ndarray | None = None


@dataclass(frozen=True)
class SplitContext:
    """A splitter's source of randomness: seeded hashes of the ids, which no row order changes."""

    users: IdIndex
    items: IdIndex
    salt: int = 0  # each salt gives independent hashes
    given: Mapping[str, np.ndarray] = field(default_factory=dict)  # the predefined test sets

    def random(self, rows: Interactions) -> np.ndarray:
        """Draw a number from [0, 1) for each pair or, with context or labels, for each row."""
        return (self.hash_pairs(rows) >> np.uint64(11)) / 2.0**53

    def hash_pairs(self, rows: Interactions) -> np.ndarray:
        """Hash each row's user and item with `salt`. Rows with context get distinct hashes."""
        ordinals = None
        if rows.context is not None:  # each row of a pair is split independently
            row_indices = np.arange(len(rows), dtype=np.uint64)
            ordinals = row_indices - np.maximum.accumulate(row_indices * mask_pair_starts(rows))

        def hash_chunk(chunk: slice) -> np.ndarray:
            id_hashes = self.users.hashes[rows.users[chunk]] ^ self.items.hashes[rows.items[chunk]]
            return mix_hashes(
                id_hashes if ordinals is None else mix_hashes(id_hashes, 0) + ordinals[chunk],
                self.salt,
            )

        return chunked_apply(hash_chunk, len(rows), np.uint64)


class Splitter(Schema):
    """A way to divide the rows into folds: subclass this, and write `split`.

    Each annotated attribute is an option that an experiment file can set. The docstring's first
    line describes the split in reports, unless `describe` is overridden.

    Attributes
    ----------
    before_merging : bool
        Whether `split` sees every row, as by default, or one merged row for each user-item pair.
        Either way, no pair ends up on both sides.
    filters_training : bool
        Whether `filter` counts training rows alone, so that the future cannot decide who is kept.
    cold : {"", "users", "items"}
        Set if the test rows' users, or items, are all absent from training.

    Examples
    --------
    >>> import recarena
    >>> class LastDays(recarena.Splitter):
    ...     '''A holdout of the last days.'''
    ...     days: int = 7
    ...     def split(self, rows, context):
    ...         test = rows.times > rows.times.max() - self.days * 86_400
    ...         yield recarena.Partition(train=~test, test=test)
    >>> LastDays(days=3).describe()
    'a holdout of the last days'
    """

    before_merging: ClassVar[bool] = True
    filters_training: ClassVar[bool] = False
    cold: ClassVar[Literal["", "users", "items"]] = ""
    path_options: ClassVar[tuple[str, ...]] = ()  # the options that name data files

    # Whether it splits at a time, so that any pair can recur. If not, the test rows are inspected.
    _cuts_by_time: ClassVar[bool] = False

    def split(self, rows: Interactions, context: SplitContext) -> Iterable[Partition]:
        """Yield a Partition for each fold.

        `rows` has the arrays `users`, `items`, `ratings`, `counts` and `times` (in seconds since
        1970), sorted by user and then by item. A column that the data lacks is None. Take any
        randomness from `context.random(rows)`. Of duplicate rows, only the first is given, and the
        others go to its side.
        """
        raise NotImplementedError(f"{type(self).__name__} must define split(rows, context)")

    def validation_splitter(self, train: Interactions, test: Interactions) -> Splitter:
        """Choose the splitter that holds out validation rows from a fold's training rows.

        By default it is this one. If it yields several folds, tuning uses the last.
        """
        return self

    @property
    def has_windows(self) -> bool:
        """Whether the folds are time windows, whose variance confidence intervals must include."""
        return False

    @property
    def _may_separate_duplicates(self) -> bool:
        """Whether simultaneous rows can be separated. False skips grouping, which copies rows."""
        return True

    def describe(self) -> str:
        """Describe the split in a phrase that follows "Tested by"."""
        phrase = get_first_line(type(self).__doc__).rstrip(".")
        return phrase[:1].lower() + phrase[1:] or type(self).__name__

    def load(self, spec: DataSpec) -> Dataset:
        """Load the data that this splits."""
        return load(spec)
