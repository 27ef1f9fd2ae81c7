"""Scoring for factorisation machines, field-aware or not, on the rows of a `RowDesign`."""

import numpy as np

from recarena_adapters._numerics.primitives import dot, kernel


@kernel
def score_rows(
    codes: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    linear: np.ndarray,
    vectors: np.ndarray,
) -> np.ndarray:
    """Sum each row's linear and pairwise terms.

    `codes[row]` lists the row's blocks, which are rows of the CSR matrix (`starts`, `columns`,
    `values`). `fields` has each column's field, and `vectors` is columns x fields x k.
    """
    scores = np.zeros(len(codes))
    entries = np.empty(codes.shape[1] * np.diff(starts).max(), np.int64)
    for row in range(len(codes)):
        count = 0
        total = 0.0
        for block in codes[row]:
            for entry in range(starts[block], starts[block + 1]):
                column = columns[entry]
                products = np.float32(0)
                for other_entry in entries[:count]:
                    other_column = columns[other_entry]
                    products += values[other_entry] * dot(
                        vectors[column, fields[other_column]], vectors[other_column, fields[column]]
                    )
                total += values[entry] * (linear[column] + products)
                entries[count] = entry
                count += 1
        scores[row] = total
    return scores
