"""One model, fitted and queried from Python."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from recarena.data.inference.times import parse_times
from recarena.data.io.table import convert_foreign_frame
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena.serving import saved
from recarena.serving.configuration import Configuration, SavedConfiguration, configure_model
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.fitted import FittedModel, ListOptions
from recarena_adapters import Adapter


def model(which: str | type[Adapter], /, **params: Any) -> Model:
    """Create a model, ready to fit. Its library need not be installed.

    Parameters
    ----------
    which : str or Adapter subclass
        A name as in an experiment file, such as ``"implicit.als"`` or ``"./mine.py:Mine"``. A class
        runs in your own process, where a debugger can reach it.
    **params
        The model's parameters, which are checked at once. ``recarena models NAME`` lists them.

    Returns
    -------
    Model

    Examples
    --------
    >>> import recarena
    >>> recarena.model("implicit.als", factors=64)
    recarena.model('implicit.als', factors=64)
    """
    return Model(partial(configure_model, which, params))


def load_model(folder: str | os.PathLike[str], *, trust: bool = False) -> Model:
    """Load a model that `Model.save` or ``recarena fit`` saved.

    A factor, item-item or neighbour model answers in your own process from memory-mapped arrays,
    with no library. A neural one starts a worker. Threads and forked processes may share either.

    Parameters
    ----------
    folder : path
    trust : bool
        Whether it may run the adapter's code, and any pickle, that the folder holds. Fitting a
        model of your own adapter again needs this too.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the folder is damaged or from a later release, or needs `trust`.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"]})
    >>> recarena.model("native.rp3beta").fit(orders).save("model")
    >>> recarena.load_model("model").recommend("b")["item"].tolist()
    ['y']
    """
    fitted = saved.load(Path(folder).expanduser(), trust)
    return Model(partial(SavedConfiguration.from_model(fitted).resolve, trust), fitted)


class Model:
    """A recommender with one interface, whatever its library.

    `model` creates one by name, `Results.model` from a leaderboard, and `load_model` from disk.

    A fitted model lives in a process of its own until it is closed, its `with` block ends or it is
    garbage-collected. Threads and forked processes may share it, but it cannot be pickled:
    use `save`.

    Attributes
    ----------
    name : str
    params : dict
        The parameters that were given, or all of them if it comes from results or from disk.
    """

    def __init__(
        self, configure: Callable[[], Configuration], fitted: FittedModel | None = None
    ) -> None:
        self._configure = configure
        self._fitted = fitted
        self._is_loaded = fitted is not None
        # A loaded model is configured only for a refit, since that imports its adapter.
        description = fitted.metadata if fitted else self._configuration.model
        self.name = description.name
        self.params = dict(description.params)

    def __repr__(self) -> str:
        params = "".join(f", {name}={value!r}" for name, value in self.params.items())
        return f"recarena.model({self.name!r}{params})"

    def fit(
        self,
        data: Any,
        *,
        seed: int | None = None,
        threads: int | None = None,
        relevant: float | Literal["auto", "all"] | None = None,
    ) -> Self:
        """Fit the model to all of the data.

        A model from results or from disk keeps its whole configuration: it reads `data` with the
        same columns and events, and these options default to its own. Any other model chooses
        whether repeats count as an experiment on `data` would.

        Parameters
        ----------
        data : Dataset, or anything that `load` takes
        seed : int, optional
            The same seed and data give the same model. By default, 0.
        threads : int, optional
            The most threads that the model may use. By default, 1.
        relevant : float, "auto" or "all", optional
            The lowest rating that is a positive, for an implicit-feedback model. "auto", the
            default, is 70% of the way up the scale. A row without a rating is always a positive.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        InputError
            If `data` lacks a column or a side table that a configured model had.
        ModelFailure
            If the model cannot be installed or fitted.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"]})
        >>> recarena.model("native.popular").fit(orders, seed=1)
        recarena.model('native.popular')
        """
        from recarena.serving.final_fit import fit_pipeline
        from recarena.serving.new_data import load_new_data

        configuration = self._configuration
        protocol = _override_protocol(configuration.protocol, seed, threads, relevant)
        dataset = load_new_data(data, protocol, configuration.original_data)
        fitted = fit_pipeline(configuration.model, protocol, dataset)
        self.close()  # only now, so that a failed fit leaves the earlier model answering
        self._fitted = fitted
        return self

    def predict(
        self, users: Any, items: Any, times: Any = None, *, context: Any = None
    ) -> np.ndarray:
        """Predict the rating of each user-item pair, or the probability of its click.

        Parameters
        ----------
        users, items : id or sequence of ids
            One user or one item goes with all of the others.
        times : time or sequence of times, optional
            For a model with time effects: datetimes, or values written as in the data's own column.
            They also give the context's `hour`, `weekday` and `month`.
        context : mapping or DataFrame, optional
            By the name of a field, one value or a value for each pair. A field that is left out,
            or a value that training lacked, counts as missing.

        Returns
        -------
        ndarray
            Clipped to the scale. A pair that the model cannot score gets damped biases.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> rows = pd.DataFrame({"user": [1, 1, 2], "item": ["x", "y", "x"], "rating": [5, 1, 3]})
        >>> recarena.model("native.bias").fit(rows).predict(2, ["x", "y"]).round(1)
        array([3.2, 2.6])
        """
        fitted = self._require_fitted()
        if not fitted.metadata.predicts_ratings:
            raise InputError(f"{self.name} ranks items but predicts no ratings; use recommend()")
        if times is not None:
            options = fitted.protocol.data.options
            spec = DataSpec(
                day_first=options.get("day_first"), time_format=options.get("time_format")
            )
            times = parse_times(_as_index("times", times), spec)
        return fitted.predict(_as_index("users", users), _as_index("items", items), times, context)

    def recommend(
        self,
        users: Any,
        k: int = 10,
        *,
        items: Any = None,
        exclude_seen: bool | None = None,
        exclude: Any = None,
        context: Any = None,
    ) -> pd.DataFrame:
        """Recommend each user's top k items.

        Parameters
        ----------
        users : id or sequence of ids
            A new user gets a non-personalised model's own list, or else popular items.
        k : int
            The length of each list.
        items : sequence of ids, optional
            The only items to choose from, such as those in stock. Unknown ones are ignored.
        exclude_seen : bool, optional
            Whether to leave out the user's own items, which with events are the targets. They are
            left out unless repeats count, as they do in a log whose users often buy an item again.
        exclude : DataFrame, optional
            Further pairs to leave out, in the columns `user` and `item` or in the data's own.
        context : mapping, optional
            One value by field, as for `predict`, in which all of these lists are made.

        Returns
        -------
        DataFrame
            `user`, `item`, `rank` and `score`. The score is NaN where the fallback chose the item.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"]})
        >>> recarena.model("native.popular").fit(orders).recommend("b", k=1)
          user item  rank  score
        0    b    y     1    1.0
        """
        options = _build_list_options(k, items, exclude_seen, exclude)
        return self._require_fitted().recommend(_as_index("users", users), options, context)

    def recommend_for(
        self,
        histories: Mapping[Any, Any] | pd.DataFrame,
        k: int = 10,
        *,
        items: Any = None,
        exclude_seen: bool | None = None,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """Recommend from histories alone, with no refit: for new users, or newer histories.

        Parameters
        ----------
        histories : mapping or DataFrame
            A mapping goes from any name to a list of items, oldest first, or to a mapping from
            items to ratings. A listed item has the top rating, and counts once for each time that
            it is listed. If the data has event types, an item may be an ``(item, event)`` pair; a
            bare one is a target event, such as a purchase.

            A DataFrame has a row for each interaction, with the columns of the model's data: user,
            item, and any of rating, count, time and event.

            A history without times ends when the training data does.
        k, items, exclude
            As for `recommend`.
        exclude_seen : bool, optional
            As for `recommend`, but by default a list never repeats the items of a mapping, or of
            rows that lack the data's times: those are a cart or a visit.

        Returns
        -------
        DataFrame
            As from `recommend`. Unknown items are ignored; ``attrs["unknown_items"]`` counts them.

        Raises
        ------
        InputError
            If the model cannot fold in a history.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": [*"aabb"], "item": [*"xyzw"]})
        >>> model = recarena.model("native.rp3beta").fit(orders)
        >>> lists = model.recommend_for({"visitor": ["z", "new"]}, k=1)
        >>> lists["item"].tolist(), lists.attrs
        (['w'], {'unknown_items': 1})
        """
        if not isinstance(histories, Mapping):
            histories = convert_foreign_frame(histories)
        if not isinstance(histories, Mapping | pd.DataFrame):
            raise InputError(
                'histories is a mapping, such as {"visitor": ["a", "b"]}, or a DataFrame of rows'
            )
        options = _build_list_options(k, items, exclude_seen, exclude)
        return self._require_fitted().recommend_for(histories, options)

    def similar_items(self, ids: Any, k: int = 10, *, items: Any = None) -> pd.DataFrame:
        """Find the items most like each of these: by cosine, or by an item-item model's weights.

        Parameters
        ----------
        ids : id or sequence of ids
            An item that the model does not know gets no rows.
        k, items
            As for `recommend`.

        Returns
        -------
        DataFrame
            `item`, `similar`, `rank` and `score`.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": [*"aabb"], "item": [*"xyzw"]})
        >>> recarena.model("native.rp3beta").fit(orders).similar_items("x")["similar"].tolist()
        ['y']
        """
        options = _build_list_options(k, items)
        return self._require_fitted().find_similar_items(_as_index("ids", ids), options)

    def vectors(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give a factor model's vectors, such as for a vector index.

        Returns
        -------
        users, items : DataFrame
            A row for each id. Dot products rank items as `recommend` does: biases are columns too.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": [*"aab"], "item": [*"xyx"]})
        >>> users, items = recarena.model("native.popular").fit(orders).vectors()
        >>> float(users.loc["b"] @ items.loc["x"])
        2.0
        """
        return self._require_fitted().get_vectors()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save the fitted model for `load_model`, with its ids and its training rows.

        Parameters
        ----------
        folder : path
            A model that is already there is replaced, whole or not at all.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": [*"aab"], "item": [*"xyx"]})
        >>> recarena.model("native.popular").fit(orders).save("model")
        """
        saved.save(self._require_fitted(), Path(folder).expanduser())

    def tables(self) -> dict[str, pd.DataFrame]:
        """Show what the model has learnt that a person can read.

        Returns
        -------
        dict of DataFrame
            By title. Most models have none.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> orders = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"]})
        >>> recarena.model("native.popular").fit(orders).tables()
        {}
        """
        return self._require_fitted().get_tables()

    def close(self) -> None:
        """End the fitted model's process and free its memory. It can be fitted again.

        Examples
        --------
        >>> import recarena
        >>> recarena.model("native.popular").close()
        """
        if self._fitted:
            self._fitted.close()
        self._fitted = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        if self._fitted or self._is_loaded:
            raise TypeError(
                "a fitted model cannot be pickled; use save() and recarena.load_model()"
            )
        return Model, (self._configure,)

    @cached_property
    def _configuration(self) -> Configuration:
        return self._configure()

    def _require_fitted(self) -> FittedModel:
        if self._fitted is None:
            raise InputError(f"{self.name} is not fitted; call fit(data) first")
        return self._fitted


def _override_protocol(
    protocol: FitProtocol, seed: Any, threads: Any, relevant: Any
) -> FitProtocol:
    """Apply the arguments of `Model.fit` that are not None."""
    changes: dict[str, Any] = {}
    if seed is not None:
        changes["seed"] = changes["id_seed"] = _validate_integer("seed", seed, minimum=0)
    if threads is not None:
        threads = _validate_integer("threads", threads, minimum=1)
        changes["limits"] = protocol.limits.model_copy(update={"threads": threads})
    if isinstance(relevant, Real) and np.isfinite(float(relevant)):
        changes |= {"relevant": float(relevant), "train_on": "likes"}
    elif str(relevant) in ("auto", "all"):
        changes |= {"relevant": relevant, "train_on": "likes"}
    elif relevant is not None:
        raise InputError(f"relevant should be a rating, 'auto' or 'all', not {relevant!r}")
    return protocol.model_copy(update=changes)


def _build_list_options(
    k: Any, items: Any, exclude_seen: bool | None = None, exclude: Any = None
) -> ListOptions:
    if exclude is not None:
        exclude = convert_foreign_frame(exclude)
        if not isinstance(exclude, pd.DataFrame):
            raise InputError(f"exclude is a DataFrame of users and items, not {type(exclude)}")
    allowed_items = None if items is None else _as_index("items", items)
    return ListOptions(_validate_integer("k", k, minimum=1), allowed_items, exclude_seen, exclude)


def _validate_integer(name: str, value: Any, minimum: int) -> int:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and minimum <= int(value) < 2**31):
        raise InputError(f"{name} should be an integer from {minimum}, not {value!r}")
    return int(value)


def _as_index(name: str, values: Any) -> pd.Index:
    """Convert the argument `name`, which is one value or a flat sequence of them."""
    if getattr(values, "ndim", 1) > 1:
        raise InputError(f"give one column of {name}, not a table")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return pd.Index([values])
    index = pd.Index(values if hasattr(values, "dtype") else list(values), tupleize_cols=False)
    is_nested = index.dtype == object and any(isinstance(v, list | set | np.ndarray) for v in index)
    if is_nested or isinstance(values, Mapping):
        raise InputError(
            f"{name} should be a flat list, not histories, which recommend_for() takes"
        )
    return index
