"""Products of sparse matrices. A kernel takes each as its three CSR arrays."""

from typing import Any

import numpy as np
from numba import njit
from scipy.sparse import csr_matrix

from recarena_adapters._numerics.primitives import axpy, kernel

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices, data
MAX_SPARSE_DENSITY = 0.2  # above this, filling and scanning every cell is quicker


def score_product(left: csr_matrix, right: csr_matrix) -> np.ndarray | csr_matrix:
    """Compute left @ right as scores: sparse if it has few entries, else dense with NaN for 0."""
    n_products = (right.indptr[left.indices + 1] - right.indptr[left.indices]).sum()
    if n_products < MAX_SPARSE_DENSITY * left.shape[0] * right.shape[1]:
        starts, columns, values = _multiply_sparse(
            to_csr_arrays(left), to_csr_arrays(right), right.shape[1], n_products
        )
        return csr_matrix((values, columns.view(np.int32), starts), (left.shape[0], right.shape[1]))
    return multiply_to_dense(left, right, np.nan)


def multiply_to_dense(left: csr_matrix, right: csr_matrix, zero: float = 0) -> np.ndarray:
    """Compute left @ right as a dense array, with `zero` in place of 0."""
    product = np.empty((left.shape[0], right.shape[1]), np.float32)
    _multiply_into_dense(to_csr_arrays(left), to_csr_arrays(right), np.float32(zero), product)
    return product


def multiply_by_dense(left: csr_matrix, right: np.ndarray) -> np.ndarray:
    """Compute left @ right for a dense right, with wider instructions than SciPy is built for."""
    product = np.empty((left.shape[0], right.shape[1]), np.float32)
    _multiply_by_dense(to_csr_arrays(left), np.ascontiguousarray(right, np.float32), product)
    return product


def compute_product_entries(
    left: csr_matrix, right: csr_matrix, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Compute (left @ right.T)[rows, columns]. This is fastest if equal `rows` are adjacent."""
    cells = rows.astype(np.int64), columns.astype(np.int64)
    return _compute_product_entries(
        to_csr_arrays(left), to_csr_arrays(right), left.shape[1], *cells
    )


def scale_matrix(matrix: csr_matrix, rows: Any = 1, columns: Any = 1) -> csr_matrix:
    """Compute diag(rows) @ matrix @ diag(columns). Either multiplier may be a scalar."""
    rows, columns = map(np.broadcast_to, (rows, columns), matrix.shape)
    values = matrix.data * rows.repeat(np.diff(matrix.indptr)) * columns[matrix.indices]
    return csr_matrix((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def multiply_and_prune(
    left: csr_matrix, right: csr_matrix, keep: int, sizes: np.ndarray | None = None
) -> csr_matrix:
    """Compute the square left @ right, keeping each row's `keep` largest off-diagonal entries.

    All entries must be positive. Ties go to the lower column. The full product is never in memory.
    If the product counts the intersections of sets, pass their `sizes` for the Jaccard index.
    """
    size = left.shape[0]
    max_entries = left.astype(bool) @ np.diff(right.indptr).astype(np.int64)
    capacity = max_entries.clip(max=min(keep, size)).sum()
    sizes = np.empty(0, np.float32) if sizes is None else sizes.astype(np.float32)
    starts = np.zeros(size + 1, np.int64)
    columns, values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    _multiply_and_prune(
        to_csr_arrays(left), to_csr_arrays(right), keep, sizes, (starts, columns, values)
    )
    used = slice(starts[-1])
    return csr_matrix((values[used], columns[used].view(np.int32), starts), (size, size))


def to_csr_arrays(matrix: csr_matrix) -> CSR:
    # Unsigned indices skip Numba's check for a negative index.
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr, columns, matrix.data.astype(np.float32, copy=False)


@njit(cache=True, nogil=True)
def _add_row(left: CSR, right: CSR, row: int, sums: np.ndarray) -> None:
    """Add row `row` of left @ right to the dense array `sums`."""
    for entry in range(left[0][row], left[0][row + 1]):
        inner, weight = left[1][entry], left[2][entry]
        start, stop = right[0][inner], right[0][inner + 1]
        columns, values = right[1][start:stop], right[2][start:stop]
        for position in range(len(columns)):
            sums[columns[position]] += weight * values[position]


@njit(cache=True, nogil=True)
def _multiply_into_dense(left: CSR, right: CSR, zero: np.float32, product: np.ndarray) -> None:
    for row in range(len(product)):
        sums = product[row]
        sums[:] = 0
        _add_row(left, right, row, sums)
        for column in range(len(sums)):
            sums[column] = sums[column] if sums[column] != 0 else zero


@njit(cache=True, nogil=True)
def _multiply_sparse(left: CSR, right: CSR, width: int, capacity: int) -> CSR:
    """Multiply in one pass, given the bound `capacity` on the entries. SciPy needs two passes."""
    starts = np.zeros(len(left[0]), np.int32)
    sums = np.zeros(width, np.float32)
    columns, values = np.empty(capacity + 1, np.uint32), np.empty(capacity + 1, np.float32)
    for row in range(len(starts) - 1):
        visited_end = output_end = np.uint64(starts[row])
        for entry in range(left[0][row], left[0][row + 1]):
            inner, weight = left[1][entry], left[2][entry]
            for position in range(np.uint64(right[0][inner]), np.uint64(right[0][inner + 1])):
                column = columns[visited_end] = right[1][position]
                visited_end += np.uint64(sums[column] == 0)
                sums[column] += weight * right[2][position]
        for position in range(output_end, visited_end):  # a duplicate column's sum is already 0
            column = columns[position]
            columns[output_end], values[output_end] = column, sums[column]
            output_end += np.uint64(sums[column] != 0)
            sums[column] = 0
        starts[row + 1] = output_end
    return starts, columns[: starts[-1]], values[: starts[-1]]


@kernel
def _multiply_by_dense(left: CSR, right: np.ndarray, product: np.ndarray) -> None:
    starts, columns, values = left
    for row in range(len(product)):
        sums = product[row]
        entry = starts[row]
        stop = starts[row + 1]
        sums[:] = 0
        while entry + 4 <= stop:  # four at a time, for fewer loads and stores of the sums
            a, b, c, d = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            w, x = right[columns[entry]], right[columns[entry + 1]]
            y, z = right[columns[entry + 2]], right[columns[entry + 3]]
            for j in range(len(sums)):
                sums[j] += a * w[j] + b * x[j] + c * y[j] + d * z[j]
            entry += 4
        for remaining_entry in range(entry, stop):
            axpy(values[remaining_entry], right[columns[remaining_entry]], sums)


@kernel
def _compute_product_entries(
    left: CSR, right: CSR, width: int, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    dots = np.zeros(len(rows), np.float32)
    dense_row = np.zeros(width, np.float32)
    dense_row_index = 0
    for cell in range(len(rows)):
        if cell == 0 or rows[cell] != dense_row_index:
            dense_row[left[1][left[0][dense_row_index] : left[0][dense_row_index + 1]]] = 0
            dense_row_index = rows[cell]
            for entry in range(left[0][dense_row_index], left[0][dense_row_index + 1]):
                dense_row[left[1][entry]] += left[2][entry]
        for entry in range(right[0][columns[cell]], right[0][columns[cell] + 1]):
            dots[cell] += dense_row[right[1][entry]] * right[2][entry]
    return dots


@njit(cache=True, nogil=True)
def _multiply_and_prune(left: CSR, right: CSR, keep: int, sizes: np.ndarray, out: CSR) -> None:
    """Write the pruned product into `out`. A key packs a value with its column, to break ties."""
    starts, columns, values = out
    size = len(starts) - 1
    sums = np.zeros(size, np.float32)
    nonzero = np.empty(size, np.uint32)
    keys = np.empty(size, np.int64)
    bits = sums.view(np.int32)  # positive floats sort as their bits do
    for row in range(size):
        _add_row(left, right, row, sums)
        sums[row] = 0
        count = _find_nonzero(left, right, row, sums, nonzero)
        if len(sizes):
            for column in nonzero[:count]:
                sums[column] /= sizes[row] + sizes[column] - sums[column]
        for position in range(count):
            keys[position] = (np.int64(bits[nonzero[position]]) << 32) | (size - nonzero[position])
        threshold = _select_kth_largest(keys[:count], keep) if count > keep else 0
        output_end = starts[row]
        for column in nonzero[:count]:
            if (np.int64(bits[column]) << 32) | (size - column) >= threshold:
                columns[output_end], values[output_end] = column, sums[column]
                output_end += 1
            sums[column] = 0
        starts[row + 1] = output_end


@njit(cache=True, nogil=True)
def _find_nonzero(left: CSR, right: CSR, row: int, sums: np.ndarray, nonzero: np.ndarray) -> int:
    """Write the positive columns of `sums` into `nonzero`, and return their count.

    A row with many products is scanned. Otherwise only the columns that it touched are visited.
    """
    inner_indices = left[1][left[0][row] : left[0][row + 1]]
    n_products = count = 0
    for inner in inner_indices:
        n_products += right[0][inner + 1] - right[0][inner]
    if n_products > len(sums) // 4:
        for column in range(len(sums)):
            nonzero[count] = column
            count += sums[column] > 0
        return count
    for inner in inner_indices:
        for column in right[1][right[0][inner] : right[0][inner + 1]]:
            nonzero[count] = column
            count += sums[column] > 0
            sums[column] = -abs(sums[column])  # a negative sum marks a visited column
    for column in nonzero[:count]:
        sums[column] = -sums[column]
    return count


@njit(cache=True, nogil=True)
def _select_kth_largest(keys: np.ndarray, k: int) -> int:
    """Find the kth largest of distinct keys by branchless quickselect, reordering `keys`."""
    low, high = 0, len(keys)
    while True:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high - 1]
        greater_end = low
        for position in range(low, high - 1):
            key = keys[position]
            keys[position], keys[greater_end] = keys[greater_end], key
            greater_end += key > pivot
        keys[high - 1] = keys[greater_end]
        if greater_end == k - 1:
            return pivot
        low, high = (greater_end + 1, high) if greater_end < k - 1 else (low, greater_end)
