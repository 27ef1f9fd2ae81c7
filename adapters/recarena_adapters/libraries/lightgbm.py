"""LightGBM's boosted trees, for clicks and ratings."""

from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import Context, Epochs, Features, Pairs, Range, Train, param
from recarena_adapters.arrays import iter_slices
from recarena_adapters.boosting import LightGBMAdapter
from recarena_adapters.libraries.common import get_library_params
from recarena_adapters.pointwise import PAIRS_PER_BATCH, predict_all

MAX_INDICATORS = 50  # per multi-valued field; the most frequent values are used


class GBDT(LightGBMAdapter):
    """Gradient-boosted trees on the ids, the context and, with `features`, the attributes.

    An id or a single value is a category, except that the context's numbers are ordered bins. A
    field that has lists gives an indicator for each of its 50 commonest values.
    """

    learns_from: Literal["likes", "ratings"] = "ratings"
    family = "trees"
    citation = (
        "Ke et al. (2017). LightGBM: A Highly Efficient Gradient Boosting Decision Tree. NIPS."
    )
    _takes_unknown_ids: ClassVar[bool] = True

    num_leaves: int = param(31, Range(15, 255, log=True), at_least=2)
    learning_rate: float = param(0.1, at_least=1e-9)
    min_data_in_leaf: int = param(20, Range(5, 200, log=True), at_least=1)
    min_data_per_group: int = param(100, Range(2, 100, log=True), at_least=1)
    cat_smooth: float = param(10.0, Range(1, 50, log=True))
    feature_fraction: float = param(1.0, Range(0.5, 1), at_least=0.01)
    num_iterations: int = param(100, Epochs(20, 1000), at_least=1)
    features: bool = True
    context: bool = True

    _state_attributes: ClassVar = {
        "user_inputs": "_user_inputs",
        "item_inputs": "_item_inputs",
        "context_layout": "_context_layout",
    }

    @property
    def scores_cold(self) -> bool:
        return self.features

    def fit(self, train: Train) -> None:
        import lightgbm

        pairs, ratings = train.observations()
        self._user_inputs, user_is_category = self._build_id_table(train.user_features)
        self._item_inputs, item_is_category = self._build_id_table(train.item_features)
        self._context_layout = (
            _choose_context_inputs(pairs.context) if self.context and pairs.context else []
        )
        context_is_category = [kind == "category" for kind, _, _ in self._context_layout]
        is_category = [*user_is_category, *item_is_category, *context_is_category]
        options = get_library_params(self, "num_iterations", "features", "context")
        options |= self._build_base_options(train) | {
            "objective": "binary" if train.clicks else "l2"
        }
        categories = np.flatnonzero(is_category).tolist()
        # Without `params`, LightGBM drops inputs that the default `min_data_in_leaf` cannot split.
        data = lightgbm.Dataset(
            self._build_inputs(pairs), ratings, categorical_feature=categories, params=options
        )
        booster = lightgbm.Booster(options, data)
        for _ in range(self.num_iterations):
            booster.update()
            self.end_epoch(lambda: setattr(self, "_booster", booster))
        self._booster = booster
        self._trees = booster.model_to_string()

    def predict(self, pairs: Pairs) -> np.ndarray:
        inputs = (
            self._build_inputs(pairs.take(batch))
            for batch in iter_slices(len(pairs), PAIRS_PER_BATCH)
        )
        return np.concatenate(
            [self._booster.predict(batch_inputs, num_threads=1) for batch_inputs in inputs]
        )

    def score(self, users: np.ndarray) -> np.ndarray:
        return predict_all(self, len(self._item_inputs) - 1, users)

    def _build_id_table(self, features: Features) -> tuple[np.ndarray, list[bool]]:
        """Return an ids x inputs table, and whether each input is categorical.

        The table has an extra last row of NaN, which an unknown id (-1) selects.
        """
        matrix = features.matrix()
        layout: list[InputSpec] = []
        if self.features:
            layout = _choose_inputs(matrix, features.fields, np.full(features.n_columns, np.nan))
        columns = [np.arange(features.n_ids)]
        columns += [_compute_input(matrix, features.fields, *entry) for entry in layout]
        table = np.vstack([np.column_stack(columns), np.full(len(columns), np.nan)], dtype="f4")
        return table, [True, *(kind == "category" for kind, _, _ in layout)]

    def _build_inputs(self, pairs: Pairs) -> np.ndarray:
        """Return a pairs x inputs matrix: the user's inputs, the item's, then the context's."""
        context_inputs = np.full((len(self._context_layout), len(pairs)), np.nan, np.float32)
        if (context := pairs.context) and self._context_layout:
            values = context.values()
            for row, (kind, field, column) in zip(
                context_inputs, self._context_layout, strict=True
            ):
                cells = context.cells[:, field] + context.offsets[field]
                row[:] = _compute_input(values, context.fields, kind, field, column)[cells]
        return np.hstack(
            [self._user_inputs[pairs.users], self._item_inputs[pairs.items], context_inputs.T]
        )


# The kind ("category", "bin" or "indicator"), the field and, for an indicator, the column.
InputSpec = tuple[str, int, int]


def _choose_context_inputs(context: Context) -> list[InputSpec]:
    """Choose the context's inputs from a strided sample of at most `PAIRS_PER_BATCH` rows."""
    rows = context.take(slice(None, None, len(context.cells) // PAIRS_PER_BATCH + 1))
    return _choose_inputs(rows.matrix(), context.fields, context.numbers)


def _choose_inputs(rows: Any, fields: np.ndarray, numbers: np.ndarray) -> list[InputSpec]:
    """Choose the inputs for each field, from a matrix of training rows by columns."""
    inputs: list[InputSpec] = []
    for field in np.unique(fields).tolist():
        columns = np.flatnonzero(fields == field)
        field_matrix = rows[:, columns]
        if field_matrix.getnnz(axis=1).max() > 1:  # multi-valued
            most_frequent = columns[
                np.argsort(-field_matrix.getnnz(axis=0), kind="stable")[:MAX_INDICATORS]
            ]
            inputs += [("indicator", field, column) for column in most_frequent.tolist()]
        else:
            inputs.append(("category" if np.isnan(numbers[columns[0]]) else "bin", field, 0))
    return inputs


def _compute_input(
    matrix: Any, fields: np.ndarray, kind: str, field: int, column: int
) -> np.ndarray:
    """Compute one input for each row of the sparse `matrix`; NaN where `field` is missing."""
    if kind == "indicator":
        return matrix[:, column].getnnz(axis=1)
    field_matrix = matrix[:, fields == field].tocoo()
    values = np.full(matrix.shape[0], np.nan)
    values[field_matrix.row] = field_matrix.col
    return values
