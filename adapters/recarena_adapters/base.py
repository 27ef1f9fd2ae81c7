"""The contract between the harness and a model."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from recarena_adapters.arrays import as_dense, iter_blocks
from recarena_adapters.data import Pairs, Train
from recarena_adapters.parameters import (
    Parameter,
    collect_declared_parameters,
    find_epoch_parameters,
)

T = TypeVar("T")


class ModelError(Exception):
    """The model cannot give a result. The message is the reason on the leaderboard.

    Examples
    --------
    >>> raise ModelError("diverged: try a lower learning rate")
    Traceback (most recent call last):
    recarena_adapters.base.ModelError: diverged: try a lower learning rate
    """


class Unsuited(ModelError):
    """The data lacks what the model needs. The model is skipped, not failed.

    Examples
    --------
    >>> raise Unsuited("it needs times")
    Traceback (most recent call last):
    recarena_adapters.base.Unsuited: it needs times
    """


@dataclass(frozen=True)
class Size:
    """The size of a training set, as passed to `Adapter.memory_needed`.

    Parameters
    ----------
    users, items, rows : int

    Examples
    --------
    >>> 8 * Size(users=900, items=1000, rows=50_000).items ** 2  # an item-item matrix, in bytes
    8000000
    """

    users: int
    items: int
    rows: int


@dataclass(frozen=True)
class Table:
    """A labelled matrix from a fitted model, which the report displays.

    Parameters
    ----------
    rows, columns : sequence of str
    values : ndarray, shape (rows, columns)

    Examples
    --------
    >>> Table(["young", "old"], ["drama"], np.array([[-0.1], [0.2]])).values.shape
    (2, 1)
    """

    rows: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray

    def __post_init__(self) -> None:
        expected = len(self.rows), len(self.columns)
        if np.shape(self.values) != expected:
            raise ModelError(
                f"Table.values must have shape {expected}, not {np.shape(self.values)}"
            )


@dataclass(frozen=True)
class ListRequest:
    """The argument of `Adapter.retrieve`.

    Parameters
    ----------
    users : ndarray of int
    k : int
        The length of each list.
    allowed : ndarray of bool, shape (users, n_items)
        A mask of each user's eligible items, which omits excluded and unavailable items.

    Examples
    --------
    >>> ListRequest(np.array([0]), k=1, allowed=np.array([[False, True]])).allowed.shape
    (1, 2)
    """

    users: np.ndarray
    k: int
    allowed: np.ndarray


@dataclass(frozen=True)
class Build:
    """Options for installing an adapter's requirements, beyond a plain `pip install`.

    Parameters
    ----------
    size : str
        A rough size on disk, shown before the install.
    tools : tuple of str
        Requirements that provide build tools, such as CMake.
    variables : tuple of (str, str)
        Environment variables for the build.
    mend : str
        A hint that is shown if the build fails.
    excludes : tuple of str
        Packages that a requirement depends on but the adapter never imports. They are not
        installed.

    Examples
    --------
    >>> Build(size="5 MB", tools=("cmake",), mend="install a C++ compiler").tools
    ('cmake',)
    """

    size: str = ""
    tools: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    mend: str = ""
    excludes: tuple[str, ...] = ()


class Adapter:
    """The base class of every model. A subclass implements `fit` and `score`.

    The harness handles ids, splits, seen items, ties, top-k, clipping, the fallback for pairs that
    the model cannot score, and the metrics. An adapter only fits and returns raw scores.

    Each public attribute with a type and a default is a parameter; `param` adds its search space.
    Parameters are read where the library may not be installed, so import it inside the methods.
    Seed all randomness with `train.seed`, and use at most `train.threads` threads.

    Attributes
    ----------
    learns_from : {"likes", "ratings"}
        Whether the model is fitted to positives or to ratings. A rating model also predicts them.
    without_ratings : mapping
        Parameter values that make a rating model learn from positives instead. They apply where no
        rating is to be predicted, unless the user has set those parameters.
    for_clicks : mapping
        `param` declarations that replace a rating model's defaults when it predicts clicks.
    by_chance : bool
        True for a random baseline, which the checks then do not expect to learn.
    requires : sequence of str
        Pip requirements. A separate environment is built unless the running Python meets them.
    build : Build
    imports : sequence of str
        Modules to import before the fit is timed.
    adapter_version : int
        Increment this when a code change alters the model's scores. Results record the version,
        and `recarena verify` reports it as the cause of a difference.
    citation : str
    algorithm : str
        The report compares models that have the same `algorithm`.
    family, needs : str
        For `recarena models`: the model's group, and the data it requires, such as "times". A
        "sequential" model is also checked on a Markov chain.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> class Popular(Adapter):
    ...     def fit(self, train):
    ...         self._counts = np.bincount(train.items, minlength=train.n_items)
    ...     def score(self, users):
    ...         return np.tile(self._counts, (len(users), 1))
    >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"]})
    >>> recarena.model(Popular).fit(orders).recommend("b")["item"].tolist()
    ['y']
    """

    learns_from: Literal["likes", "ratings"] = "likes"
    without_ratings: ClassVar[Mapping[str, Any]] = {}
    for_clicks: ClassVar[Mapping[str, Any]] = {}
    by_chance: ClassVar[bool] = False
    requires: ClassVar[Sequence[str]] = ()
    build: ClassVar[Build] = Build()
    imports: ClassVar[Sequence[str]] = ()
    adapter_version: ClassVar[int] = 1
    citation: ClassVar[str] = ""
    algorithm: str = ""
    family: ClassVar[str] = ""
    needs: ClassVar[str] = ""

    parameters: ClassVar[Mapping[str, Parameter]] = {}

    _on_epoch: Callable[[Callable[[], object]], None] | None = None

    _scores_need_library: ClassVar[bool] = False  # if so, a saved model needs its environment
    _takes_unknown_ids: ClassVar[bool] = False  # whether pairs with context may have ids of -1
    _training_set: Callable[[], Train]
    # What a saved model holds besides its parameters: stored key -> attribute. It is merged with
    # the bases' mappings. Attributes may be renamed, but keys may not.
    _state_attributes: ClassVar[Mapping[str, str]] = {}
    # Increment when a key's meaning changes, and convert older states in `_saving/migration.py`.
    _state_version: ClassVar[int] = 1

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = {}
        for name, parameter in collect_declared_parameters(cls).items():
            if not hasattr(Adapter, name) and name != "fitted":
                declared[name] = parameter
            elif not _is_valid_override(name, vars(cls)[name]):
                raise TypeError(f"a parameter cannot be named {name!r}, which Adapter itself uses")
        inherited = {
            name: replace(parameter, default=vars(cls).get(name, parameter.default))
            for base in reversed(cls.__mro__[1:])
            for name, parameter in vars(base).get("parameters", {}).items()
        }
        cls.parameters = inherited | declared
        if len(find_epoch_parameters(cls.parameters)) > 1:
            raise TypeError("only one parameter can be searched by Epochs")
        for name, parameter in declared.items():
            if unknown_names := parameter.when.keys() - cls.parameters.keys():
                raise TypeError(f"`when` of {name} names no parameter: {min(unknown_names)!r}")

    def __init__(self, **params: Any) -> None:
        if unknown_names := params.keys() - self.parameters.keys():
            raise TypeError(f"{type(self).__name__} has no parameter {min(unknown_names)!r}")
        for name, parameter in self.parameters.items():
            setattr(self, name, params.get(name, parameter.default))
        if self.learns_from not in ("likes", "ratings"):
            raise ValueError(f"learns_from must be 'likes' or 'ratings', not {self.learns_from!r}")
        self.validate()

    def validate(self) -> None:
        """Raise ValueError if the parameter values are incompatible."""

    @property
    def scores_cold(self) -> bool:
        """Whether the model scores users and items that have features but no training row."""
        return False

    @property
    def uses_context(self) -> bool:
        """Whether `predict` receives each pair's context; by default, the `context` parameter."""
        return bool(getattr(self, "context", False))

    def repeats(self, threads: int) -> bool:
        """Return whether a seeded fit is deterministic with this number of `threads`."""
        return True

    def memory_needed(self, size: Size) -> int:
        """Estimate the bytes of a fit's dense arrays. A model over the memory limit is skipped."""
        return 0

    @classmethod
    def warm_up(cls) -> None:
        """Preload libraries and kernels. Start no threads: workers fork from this process."""
        for module in cls.imports:
            importlib.import_module(module)

    def fit(self, train: Train) -> None:
        """Fit the model to `train`, whose arrays must not be modified."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(train)")

    def end_epoch(self, update: Callable[[], Any] = lambda: None) -> None:
        """Call this from `fit` after each epoch, so that tuning can validate and stop early.

        After n calls the model must score as it would if its `Epochs` parameter were n, so
        neither a schedule that depends on that parameter nor scoring may change the training.

        Parameters
        ----------
        update : callable, optional
            Prepares the model for scoring. It is called only if the model is about to be scored.
        """
        if self._on_epoch:
            self._on_epoch(update)

    def score(self, users: np.ndarray) -> Any:
        """Score every item, as len(users) x n_items. Higher is better; NaN is "cannot score".

        The result may be a SciPy sparse matrix, whose missing entries count as NaN. Ranking it
        takes time in proportion to its stored entries.
        """
        raise NotImplementedError(f"{type(self).__name__} must define score(users)")

    def retrieve(self, request: ListRequest) -> Any:
        """Score only each user's best `request.k` allowed items, if that is cheaper than `score`.

        Override this in a model that builds lists directly, as by beam search. It returns the
        same shape as `score`. Sampled candidates and `auc` still call `score`.
        """
        return self.score(request.users)

    def score_new_user(self) -> np.ndarray | None:
        """Score every item for a user without training rows, or return None for the fallback.

        A non-personalised model overrides this, so that new users get the model's own ranking.
        """
        return None

    def predict(self, pairs: Pairs) -> np.ndarray:
        """Predict each pair's rating, unclipped. Override this if it beats scoring every item."""
        return score_pairs_in_blocks(self.score, pairs, int(pairs.items.max(initial=0)) + 1)

    def fold_in(self, histories: Train) -> "Adapter | None":
        """Return a copy of the fitted model that scores the users of `histories`, without a refit.

        Parameters
        ----------
        histories : Train
            The new users' rows, with the items numbered as in training.

        Returns
        -------
        Adapter or None
            None, the default, means that fold-in is unsupported. The model is then skipped under
            `held_out_users`, and under `refit: false` with a split by time. A non-personalised
            model returns itself.
        """
        return None

    @classmethod
    def _folds_in(cls) -> bool:
        """Return whether the class implements `fold_in`. A run checks this before fitting."""
        return cls.fold_in is not Adapter.fold_in

    def item_similarities(self, items: np.ndarray) -> Any:
        """Return similarities as len(items) x n_items, or None if the model has none."""
        return None

    def library_scores(self, pairs: Pairs) -> np.ndarray | None:
        """Return the library's own scores, which the conformance suite compares with `score`."""
        return None

    def tables(self) -> dict[str, Table]:
        """Return the fitted model's tables for the report, keyed by title."""
        return {}


def score_pairs_in_blocks(
    score: Callable[[np.ndarray], Any], pairs: Pairs, item_count: int
) -> np.ndarray:
    """Score all `item_count` items for one block of users at a time, and select `pairs`."""
    order = np.argsort(pairs.users, kind="stable")
    sorted_users = pairs.users[order]
    starts = np.flatnonzero(np.diff(sorted_users, prepend=sorted_users[:1] - 1))
    users = sorted_users[starts]
    starts = np.append(starts, len(order))
    pair_scores = np.empty(len(order))
    for block in iter_blocks(len(users), item_count):
        pair_slice = slice(starts[block.start], starts[block.stop])
        scores = np.asarray(as_dense(score(users[block])))
        pair_scores[order[pair_slice]] = scores[
            users[block].searchsorted(sorted_users[pair_slice]), pairs.items[order[pair_slice]]
        ]
    return pair_scores


def copy_with(original: T, /, **attributes: Any) -> T:
    """Return a shallow copy of `original` with `attributes` replaced, bypassing `__init__`."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original))
    vars(clone).update(attributes)
    return clone


def clear_cached_properties(adapter: Adapter) -> None:
    for name in [*vars(adapter)]:
        if isinstance(getattr(type(adapter), name, None), cached_property):
            del vars(adapter)[name]


def _is_valid_override(name: str, value: Any) -> bool:
    """Check that `value` has a type that can override `Adapter`'s attribute `name`."""
    base_value = getattr(Adapter, name, None)
    if isinstance(base_value, property):
        return isinstance(value, bool)
    return isinstance(value, tuple | list if isinstance(base_value, tuple) else type(base_value))
