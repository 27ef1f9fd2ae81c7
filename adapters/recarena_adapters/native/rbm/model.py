from typing import ClassVar, Literal

import numpy as np

from recarena_adapters import Adapter, ModelError, Pairs, Range, Size, Train, param
from recarena_adapters._numerics.biases import fit_damped_biases
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.arrays import find_row_starts, iter_slices
from recarena_adapters.factors import PAIRS_PER_BATCH
from recarena_adapters.native.rbm.levels import MAX_LEVELS, Levels

INIT_STD = 0.005
INIT_HIDDEN_BIAS = -2.0  # few units are active at first, so that they specialise
CURVATURE = 0.4  # the scale of the quadratic and higher terms
DIVERGENCE_MESSAGE = "diverged: its weights overflow; try a lower learning rate"


class RBM(Adapter):
    """A restricted Boltzmann machine over ratings.

    Each item is a case (each user, if `user_based`) with a softmax visible unit v for each of its
    ratings, and binary hidden units h. All cases share the weights W:

    p(h_j = 1 | ratings) = logistic(c_j + sum over v of W[v, rating of v, j])
    p(v = k | h) is proportional to exp(b[v, k] + sum over j of W[v, k, j] h_j)

    It learns by one-step contrastive divergence, at a rate that decays to zero. It predicts the
    expected rating, by mean field or by the exact free energy. A scale with more than 21 values
    is binned.

    Two things differ from the paper. W[v, :, j] is a polynomial of `degree` in the rating, so that
    neighbouring levels learn from each other; a degree of one less than the number of levels
    frees every weight. Its constant term, scaled by `presence`, tells h who rated at all. And b is
    set beforehand: the ratings' log frequencies, shifted by the user's and item's damped biases.
    """

    family = "neural"
    learns_from = "ratings"
    citation = (
        "Salakhutdinov, Mnih and Hinton (2007). Restricted Boltzmann Machines for Collaborative "
        "Filtering. ICML."
    )

    hidden: int = param(128, Range(32, 384, log=True), at_least=1)
    epochs: int = param(30, at_least=1)
    learning_rate: float = param(0.003, Range(0.0005, 0.01, log=True))
    weight_decay: float = param(0.15, Range(0.03, 1, log=True))  # for each rating
    ridge: float = param(20.0)  # for each visible unit, however many ratings it has
    presence: float = param(4.0, Range(1, 10, log=True))
    degree: int = param(2, at_least=1)
    user_based: bool = False
    inference: Literal["mean_field", "exact"] = "mean_field"

    _state_attributes: ClassVar = {
        "parameters": "_rbm",
        "rating_levels": "_level_values",
        "item_count": "_n_items",
        "hidden": "_hidden_probabilities",
    }

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(epochs=1, inference="exact"))

    def memory_needed(self, size: Size) -> int:
        cases, units = (size.users, size.items) if self.user_based else (size.items, size.users)
        return 4 * self.hidden * (cases + units * min(self.degree + 1, MAX_LEVELS))

    def fit(self, train: Train) -> None:
        from recarena_adapters.native.rbm import kernels

        levels = Levels.from_ratings(train.ratings)
        rng = np.random.default_rng(train.seed)
        shape = (train.n_users, train.n_items)
        biases = fit_damped_biases(train.users, train.items, train.ratings, shape)
        case_offsets, unit_offsets = map(
            levels.solve_offsets, self._orient_pair(biases.users, biases.items)
        )
        basis = levels.build_polynomial_basis(self.degree)
        basis[:, 0] *= self.presence
        basis[:, 2:] *= CURVATURE
        weights = rng.standard_normal((len(unit_offsets), basis.shape[1], self.hidden), np.float32)
        weights *= INIT_STD
        hidden_biases = np.full(self.hidden, INIT_HIDDEN_BIAS)
        level_biases = np.log(levels.frequencies)
        visible_biases = (level_biases, levels.standardised, unit_offsets, case_offsets)
        rbm = kernels.RBMParams(*map(_to_float32, (basis, weights, hidden_biases, *visible_biases)))

        case_ids, units = self._orient_pair(train.users, train.items)
        order = np.argsort(case_ids, kind="stable")
        starts = find_row_starts(case_ids[order], len(case_offsets))
        cases = kernels.VisibleData(starts, units[order].astype(np.uint32), levels.codes[order])
        decays = _to_float32(self.weight_decay + self.ridge / np.bincount(units))
        for rate in np.linspace(self.learning_rate, 0, self.epochs, endpoint=False):
            case_order = rng.permutation(len(case_offsets))
            seed = int(rng.integers(1 << 63))
            kernels.run_cd1_epoch(rbm, cases, case_order, rate, decays, seed)
        if not np.isfinite(weights.sum()):
            raise ModelError(DIVERGENCE_MESSAGE)
        self._rbm = rbm
        self._level_values = _to_float32(levels.values)
        self._n_items = train.n_items
        self._hidden_probabilities = kernels.compute_hidden_probabilities(rbm, cases)

    def score(self, users: np.ndarray) -> np.ndarray:
        if self.inference == "exact":
            cases, units = self._orient_pair(users, np.arange(self._n_items, dtype=np.int32))
            scores = self._predict_exact(np.tile(cases, len(units)), np.repeat(units, len(cases)))
            scores = scores.reshape(len(units), len(cases))
            return scores.T if self.user_based else scores
        inputs = [p[users] @ q.T for p, q in self._get_term_factors()]
        scores = np.empty((len(users), self._n_items), np.float32)
        for row, user in enumerate(users):  # one row fits in the CPU cache
            scores[row] = self._predict_mean_field(
                user, slice(None), [values[row] for values in inputs]
            )
        return scores

    def predict(self, pairs: Pairs) -> np.ndarray:
        predictions = np.empty(len(pairs))
        if self.inference == "exact":
            cases, units = self._orient_pair(pairs.users, pairs.items)
            order = np.argsort(units, kind="stable")
            predictions[order] = self._predict_exact(cases[order], units[order])
            return predictions
        for batch in iter_slices(len(pairs), PAIRS_PER_BATCH):
            users, items = pairs.users[batch], pairs.items[batch]
            inputs = [np.vecdot(p[users], q[items]) for p, q in self._get_term_factors()]
            predictions[batch] = self._predict_mean_field(users, items, inputs)
        return predictions

    def _orient_pair(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reorder a (users, items) pair as (cases, visible units), or back."""
        return (first, second) if self.user_based else (second, first)

    def _get_term_factors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return user and item vectors whose products weigh each non-constant term of the basis."""
        by_term = self._rbm.weights.swapaxes(0, 1)
        return [self._orient_pair(self._hidden_probabilities, weights) for weights in by_term[1:]]

    def _predict_mean_field(
        self, users: np.ndarray, items: np.ndarray | slice, inputs: list[np.ndarray]
    ) -> np.ndarray:
        """Compute expected ratings. `inputs` has the coefficients of each non-constant term."""
        rbm = self._rbm
        user_offsets, item_offsets = self._orient_pair(rbm.case_offsets, rbm.unit_offsets)
        terms = np.stack([user_offsets[users] + item_offsets[items], *inputs])
        logits = np.column_stack([rbm.slopes, rbm.basis[:, 1:]]) @ terms
        logits += rbm.level_biases[:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits, out=logits)
        return self._level_values @ odds / odds.sum(axis=0)

    def _predict_exact(self, cases: np.ndarray, units: np.ndarray) -> np.ndarray:
        from recarena_adapters.native.rbm.kernels import compute_exact_expectations

        ids = (cases.astype(np.uint32), units.astype(np.uint32))
        expected = compute_exact_expectations(
            self._rbm, self._hidden_probabilities, *ids, self._level_values
        )
        if np.isnan(expected).any():  # an overflow, which callers would misread as unscored
            raise ModelError(DIVERGENCE_MESSAGE)
        return expected


def _to_float32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)
