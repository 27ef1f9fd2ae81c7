"""Stored results, with the methods that run their models again."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import pandas as pd

from recarena.api.model import Model
from recarena.data.dataset import Dataset
from recarena.errors import InputError
from recarena.results.store import StoredResults
from recarena.results.study import StoredStudy
from recarena.serving.configuration import Configuration


@dataclass(frozen=True, repr=False)
class Results(StoredResults):
    __doc__ = StoredResults.__doc__

    _dataset: Dataset | None = field(default=None, compare=False)  # if it was given in memory

    @classmethod
    def from_stored(cls, stored: StoredResults, dataset: Dataset | None = None) -> Self:
        return cls(**vars(stored), _dataset=dataset)

    def model(self, name: str | None = None, *, fold: int = -1, trust: bool = False) -> Model:
        """Create a leaderboard row's model, unfitted, with its whole configuration.

        That is its parameters, members, seed and library versions, and the experiment's columns,
        events, positives, filter and repeats. Fitted on a fold's training rows, it gives the lists
        that the leaderboard scored.

        Parameters
        ----------
        name : str, optional
            A name on the leaderboard. By default, the winner.
        fold : int
            The fold whose tuned parameters to take. By default the last: the latest window.
        trust : bool
            Whether to run the code that someone else's results name.

        Returns
        -------
        Model

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> data = pd.DataFrame({"user": [n // 5 for n in range(50)], "item": [*range(10)] * 5})
        >>> results = recarena.run({"dataset": data, "models": "native.popular"}, report=False)
        >>> len(results.model("native.popular").fit(data).recommend(0, k=3))
        3
        """
        return Model(partial(_configure_row, self, name, fold, trust))

    def per_user(self, metric: str, *, trust: bool = False) -> pd.DataFrame:
        """Compute a metric for each evaluated user, from the data and the cached jobs.

        Fits that the cache lacks are repeated. Nothing is stored, since results hold no user's id.

        Parameters
        ----------
        metric : str
            One of the experiment's metrics.
        trust : bool
            Whether to run the code that someone else's results name.

        Returns
        -------
        DataFrame
            Users by models. A value pools the user's test rows in all folds and seeds.

        Examples
        --------
        >>> import pandas as pd, recarena
        >>> data = pd.DataFrame({"user": [n // 5 for n in range(50)], "item": [*range(10)] * 5})
        >>> keys = {"dataset": data, "split": "user_holdout", "models": "native.popular"}
        >>> recarena.run(keys, report=False).per_user("ndcg@10").shape
        (10, 1)
        """
        from recarena.reproduce.per_user import compute_per_user

        return compute_per_user(self, metric, partial(_require_trust, trust), self._dataset)


@dataclass(frozen=True, repr=False)
class Study(StoredStudy):
    __doc__ = StoredStudy.__doc__

    @classmethod
    def from_stored(cls, stored: StoredStudy) -> Self:
        results = {name: Results.from_stored(entry) for name, entry in stored.results.items()}
        return cls(stored.folder, stored.name, {**results})

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        return cls.from_stored(StoredStudy.read(folder))

    read.__func__.__doc__ = StoredStudy.read.__doc__  # type: ignore[attr-defined]


def _configure_row(results: Results, name: str | None, fold: int, trust: bool) -> Configuration:
    from recarena.serving.from_results import load_row_configuration

    config, protocol = load_row_configuration(results, name, fold, partial(_require_trust, trust))
    return Configuration(config, protocol, results._dataset)


def _require_trust(trust: bool, actions: list[str]) -> None:
    if not trust:
        raise InputError(f"this would {' and '.join(actions)}; if you agree, pass trust=True")
