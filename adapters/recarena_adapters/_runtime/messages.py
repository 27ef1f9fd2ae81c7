"""The arguments and results of a session's calls, other than queries and their lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recarena_adapters._ranking.reranker import RerankerExample
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters._saving.form import SavedForm


@dataclass(frozen=True)
class FitRequest:
    params: Mapping[str, Any]
    seed: int
    threads: int
    checkpoints: Sequence[int] = ()  # the epochs after which the fit pauses, with its timer stopped
    is_timed: bool = False  # whether the session measures its fit and its queries


@dataclass(frozen=True)
class FitInput:
    train_data: TrainData
    examples: Sequence[RerankerExample] = ()  # for a reranker


@dataclass(frozen=True)
class SaveResult:
    form: SavedForm | None = None  # None if the save failed
    error: str = ""


@dataclass(frozen=True)
class Usage:
    fit_seconds: float
    score_seconds: float
    reads: dict[str, Any] | None  # the files and variables that a user's adapter has read
