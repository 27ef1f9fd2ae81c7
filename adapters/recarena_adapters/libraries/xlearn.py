"""xLearn's linear model and factorisation machines.

They are regressions on centred ratings, or classifiers: of clicks, or of positives against sampled
negatives.
xLearn reads and writes only files. Its normalisation of rows is off: it would shrink the pairwise
terms, and by more for each feature that an id has.
"""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from recarena_adapters import (
    Build,
    FactorAdapter,
    Factors,
    ModelError,
    Pairs,
    Range,
    Size,
    Train,
    param,
)
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters.arrays import iter_slices
from recarena_adapters.libraries.common import build_labelled_pairs, get_library_params
from recarena_adapters.libraries.xlearn_files import Weights, read_weights, write_rows
from recarena_adapters.pointwise import PAIRS_PER_BATCH, RowDesign

FLOATS_PER_WEIGHT = {"sgd": 1, "adagrad": 2, "ftrl": 3}  # with the optimiser's state
BYTES_PER_ROW = 120  # xLearn holds its whole input in memory
NOT_FTRL = {"opt": ("sgd", "adagrad")}
FTRL = {"opt": "ftrl"}
LEARNING_RATE_NOTE = "xLearn's 0.2 for AdaGrad, but 0.01 for SGD, which diverges at 0.2"
PENALTY_NOTE = "xLearn's is 0.00002"


@dataclass(frozen=True)
class _EntityWeights:
    """The users' or the items' design matrix, with the field and the weights of each column."""

    matrix: Any
    fields: np.ndarray
    linear: np.ndarray
    vectors: np.ndarray

    def embed(self, counterpart: "_EntityWeights") -> tuple[np.ndarray, np.ndarray]:
        """Sum each id's features into vectors that interact with `counterpart`'s, and a bias.

        The vectors are ids x `self`'s fields x `counterpart`'s fields x k. The bias holds the
        linear terms, and the pairwise terms between `self`'s columns.
        """
        vectors = self.vectors
        unique_fields = np.unique(self.fields)
        n_ids, n_columns = self.matrix.shape
        flat = vectors.reshape(n_columns, -1)
        field_masks = (self.fields == field for field in unique_fields)
        sums = np.stack([self.matrix[:, mask] @ flat[mask] for mask in field_masks], 1)
        sums = sums.reshape(n_ids, len(unique_fields), *vectors.shape[1:])
        # Half of the sum over all ordered pairs of columns, minus each column with itself.
        all_pairs = np.einsum("nfgk,ngfk->n", sums[:, :, unique_fields], sums[:, :, unique_fields])
        squares = np.square(vectors[np.arange(n_columns), self.fields]).sum(axis=1)
        pairwise_terms = (all_pairs - self.matrix.power(2) @ squares) / 2
        biases = self.matrix @ self.linear + pairwise_terms
        return sums[:, :, np.unique(counterpart.fields)], biases


class _XLearn(FactorAdapter):
    family = "factorisation machines"
    learns_from: Literal["likes", "ratings"] = "ratings"
    without_ratings: ClassVar = {"task": "binary"}
    for_clicks: ClassVar = {
        "epoch": param(10, Range(5, 50, log=True), at_least=1),
        "lr": param(None, Range(0.05, 0.5, log=True), departure=LEARNING_RATE_NOTE, when=NOT_FTRL),
        "lambda_": param(
            0.0005, Range(0.00002, 0.005, log=True), departure=PENALTY_NOTE, when=NOT_FTRL
        ),
        "lambda_2": param(
            0.0005, Range(0.00002, 0.005, log=True), departure=PENALTY_NOTE, when=FTRL
        ),
    }
    requires = ("xlearn==0.40a1",)
    build = Build(
        size="5 MB, compiled in about two minutes",
        tools=("cmake",),
        variables=(("CMAKE_POLICY_VERSION_MINIMUM", "3.5"),),
        mend="xLearn is built from source, for x86-64 only: install a C++ compiler and make",
    )
    imports = ("xlearn", "scipy.sparse")
    citation = "Ma. xLearn: a high-performance machine learning package for large sparse data."

    _model_type: ClassVar[str]

    task: Literal["reg", "binary"] = param(
        "reg",
        departure="xLearn's is binary, which is used here when no rating is to be predicted. "
        "Clicks are classified, under `reg`",
    )
    negatives: int = param(
        10,
        at_least=1,
        departure="xLearn samples none; this many are drawn uniformly for each positive. "
        "`lambda_` and `lambda_2` are divided by 1 + this, as xLearn applies them to every row",
        when={"task": "binary"},
    )
    opt: Literal["sgd", "adagrad", "ftrl"] = "adagrad"
    epoch: int = param(10, Range(10, 40, log=True), at_least=1)
    lr: float | None = param(
        None,
        Range(0.02, 0.2, log=True),
        departure=LEARNING_RATE_NOTE,
        when=NOT_FTRL,
    )
    lambda_: float = param(
        0.1,
        Range(0.04, 0.6, log=True),
        departure="xLearn's 0.00002 overfits ratings; 0.1 is its scikit-learn interface's default",
        when=NOT_FTRL,
    )
    alpha: float = param(0.3, Range(0.05, 0.5, log=True), at_least=1e-9, when=FTRL)
    beta: float = param(1.0, when=FTRL)
    lambda_1: float = param(0.00001, when=FTRL)
    lambda_2: float = param(0.00002, Range(0.04, 0.4, log=True), when=FTRL)
    features: bool = False
    context: bool = True

    # Stored only if the training rows have a context, which user and item factors cannot score.
    _weights: Weights | None = None
    _takes_unknown_ids = True
    _state_attributes: ClassVar = {
        "weights": "_weights",
        "design": "_design",
        "scaler": "_scaler",
        "mean": "_mean",
        "clicks": "_clicks",
    }

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        if self.task == "binary":
            self.learns_from = "likes"

    @property
    def scores_cold(self) -> bool:
        return self.features

    @property
    def uses_context(self) -> bool:
        return self.context and self.task == "reg"

    def repeats(self, threads: int) -> bool:
        return threads == 1

    def memory_needed(self, size: Size) -> int:
        return BYTES_PER_ROW * size.rows * (1 + self.negatives if self.task == "binary" else 1)

    def factorise(self, train: Train) -> Factors:
        rng = np.random.default_rng(train.seed)
        context = train.observations()[0].context if self.task == "reg" else None
        design = RowDesign.from_train(train, self.features, context if self.context else None)
        self._design = (
            design if self._model_type == "ffm" else replace(design, fields=0 * design.fields)
        )
        self._feature_indices = rng.permutation(len(design.fields))
        self._clicks = train.clicks
        pairs, labels = self._build_examples(train, rng)
        with self._open_session(pairs, labels, rng.permutation(len(pairs))) as (handle, directory):
            # xLearn has no seed. It shuffles with C's rand(), and initialises each vector from
            # its feature index, which is why those are permuted.
            ctypes.CDLL(None).srand(int(rng.integers(1 << 31)))
            handle.setTrain(str(directory / "rows"))
            handle.fit(self._build_options() | {"nthread": train.threads}, str(directory / "model"))
            self._model_bytes = (directory / "model").read_bytes()
        permuted = read_weights(self._model_bytes)
        weights = Weights(
            permuted.bias,
            permuted.linear[self._feature_indices],
            permuted.vectors[self._feature_indices],
        )
        if not (np.isfinite(weights.linear).all() and np.isfinite(weights.vectors).all()):
            raise ModelError("diverged: its weights are not finite; try a lower learning rate")
        self._weights = weights if context else None
        return self._convert_to_factors(weights)

    def predict(self, pairs: Pairs) -> np.ndarray:
        weights = self._weights
        if weights is None:
            return super().predict(pairs)
        from recarena_adapters._numerics.factorisation_machine import score_rows

        design = self._design
        segments = design.build_block_matrix(pairs)
        tables = segments.indptr, segments.indices, segments.data, design.fields
        scores = [
            score_rows(
                design.encode_blocks(pairs.take(batch)), *tables, weights.linear, weights.vectors
            )
            for batch in iter_slices(len(pairs), PAIRS_PER_BATCH)
        ]
        return self._as_ratings(weights.bias + np.concatenate(scores))

    def fold_in(self, histories: Train) -> Self | None:  # type: ignore[override]
        return super().fold_in(histories) if self._weights is None else None

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        with self._open_session(pairs, np.zeros(len(pairs)), np.arange(len(pairs))) as (
            handle,
            directory,
        ):
            (directory / "model").write_bytes(self._model_bytes)
            handle.setTest(str(directory / "rows"))
            handle.predict(str(directory / "model"), str(directory / "scores"))
            return self._as_ratings(np.loadtxt(directory / "scores", ndmin=1))

    def _as_ratings(self, scores: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return (
            expit(scores) if self._clicks else self._scaler.inverse_transform(self._mean + scores)
        )

    def _convert_to_factors(self, weights: Weights) -> Factors:
        """Convert the user and item columns of `weights` to factors, ignoring the context."""
        design = self._design
        user_columns = slice(design.users.shape[1])
        item_columns = slice(user_columns.stop, user_columns.stop + design.items.shape[1])
        users, items = (
            _EntityWeights(
                matrix, design.fields[columns], weights.linear[columns], weights.vectors[columns]
            )
            for matrix, columns in ((design.users, user_columns), (design.items, item_columns))
        )
        user_vectors, user_bias = users.embed(items)
        item_vectors, item_bias = items.embed(users)
        return self._scaler.build_factors(
            user_vectors.reshape(len(user_bias), -1),
            item_vectors.swapaxes(1, 2).reshape(len(item_bias), -1),
            (self._mean + weights.bias + user_bias, item_bias),
        )

    def _build_options(self) -> dict[str, Any]:
        params = get_library_params(self, "features", "context", "negatives")
        options = {name.rstrip("_"): value for name, value in params.items()}
        options["task"] = "binary" if self._clicks else self.task
        if self.lr is None:
            options["lr"] = 0.01 if self.opt == "sgd" else 0.2
        if self.task == "binary":
            # Apply the penalty once per positive, as per rating, so both tasks share a range.
            options["lambda"] /= 1 + self.negatives
            options["lambda_2"] /= 1 + self.negatives
        return options

    def _build_examples(self, train: Train, rng: np.random.Generator) -> tuple[Pairs, np.ndarray]:
        """Return the training pairs and their labels, and set `_scaler` and `_mean`."""
        self._scaler = RatingScaler(0, 1)
        self._mean = 0.0
        if self.task == "binary":
            return build_labelled_pairs(train, self.negatives, rng)
        pairs, ratings = train.observations()
        if train.clicks:
            return pairs, ratings
        self._scaler = RatingScaler.from_scale(train)
        ratings = self._scaler.transform(ratings)
        self._mean = float(ratings.mean(dtype=np.float64))
        return pairs, ratings - self._mean

    @contextmanager
    def _open_session(
        self, pairs: Pairs, labels: np.ndarray, order: np.ndarray
    ) -> Iterator[tuple[Any, Path]]:
        """Yield a new xLearn handle, and a temporary directory with `pairs` in the file `rows`."""
        import xlearn

        os.environ.setdefault("USER", "recarena")  # xLearn names its log by it, and aborts if unset
        columns = zip(self._design.fields.tolist(), self._feature_indices.tolist(), strict=True)
        names = [
            f"{field}:{index}" if self._model_type == "ffm" else str(index)
            for field, index in columns
        ]
        with tempfile.TemporaryDirectory(prefix="xlearn-") as name:
            directory = Path(name)
            write_rows(directory / "rows", self._design, names, pairs, labels, order)
            handle = getattr(xlearn, f"create_{self._model_type}")()
            handle._set_Param(
                {"log": str(directory / "log")}
            )  # predict() has no public way to set it
            handle.disableNorm()
            handle.setQuiet()
            yield handle, directory


class Linear(_XLearn):
    """A weight for the user, the item, each value of the context and, with `features`, attribute.

    On clicks this is logistic regression. xLearn's default normalisation of each row is off.
    """

    _model_type = "linear"


class FM(_XLearn):
    """A factorisation machine (Rendle, 2010): a dot product for each pair of features.

    xLearn's default normalisation of each row is off.
    """

    _model_type = "fm"

    k: int = param(4, Range(8, 48, log=True), at_least=1)
    init: float = param(0.66, at_least=1e-9)

    def memory_needed(self, size: Size) -> int:
        n_fields = 2 if self._model_type == "ffm" else 1  # a lower bound: attributes add fields
        vectors = (
            3 * 4 * FLOATS_PER_WEIGHT[self.opt] * (size.users + size.items) * n_fields * self.k
        )
        return super().memory_needed(size) + vectors


class FFM(FM):
    """A field-aware factorisation machine (Juan et al., 2016), with a field for each attribute.

    A feature has a vector for each field. Without attributes that is equivalent to an FM,
    so it uses those that the data has. xLearn's default normalisation of each row is off.
    """

    _model_type = "ffm"

    features: bool = True
