"""The files that xLearn reads and writes: rows as text, and a binary model."""

import io
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from recarena_adapters import Pairs
from recarena_adapters.arrays import iter_slices
from recarena_adapters.pointwise import RowDesign

SIMD_WIDTH = 4  # xLearn pads and interleaves its vectors in groups of this length
ROWS_PER_BATCH = 1 << 14


@dataclass(frozen=True)
class Weights:
    bias: float
    linear: np.ndarray  # for each column
    vectors: np.ndarray  # columns x fields x k; an FM has one field, and a linear model's k is 0


def read_weights(model_bytes: bytes) -> Weights:
    """Parse the binary model, because the text one keeps six digits and drops some weights."""
    stream = io.BytesIO(model_bytes)

    def read_array(dtype: type, count: int = 1) -> np.ndarray:
        return np.frombuffer(stream.read(count * np.dtype(dtype).itemsize), dtype, count)

    model_type, _loss = (stream.read(read_array(np.uintp).item()).decode() for _ in range(2))
    n_columns, n_fields, _k, floats_per_weight, n_linear = read_array(np.uint32, 5).tolist()
    n_latent = 0 if model_type == "linear" else read_array(np.uint32).item()
    linear = read_array(np.float32, n_linear)[::floats_per_weight]
    bias = read_array(np.float32, floats_per_weight)[0]
    latent = read_array(np.float32, n_latent)
    if model_type == "ffm":
        vectors = latent.reshape(-1, floats_per_weight, SIMD_WIDTH)[:, 0].reshape(
            n_columns, n_fields, -1
        )
    else:
        vectors = latent.reshape(n_columns, floats_per_weight, -1)[:, :1]
    return Weights(float(bias), linear, vectors)


def write_rows(
    path: Path,
    design: RowDesign,
    names: list[str],
    pairs: Pairs,
    labels: np.ndarray,
    order: np.ndarray,
) -> None:
    """Write one line for each pair, in `order`. `names` has each column's `index` or `field:index`.

    Each segment (a user, an item or a context value) is formatted once, into a NUL-padded array of
    byte strings. Lines are assembled by indexing that array, and the NULs are then removed.
    """
    segments = design.build_block_matrix(pairs)
    entries = zip(segments.indices.tolist(), segments.data.tolist(), strict=True)
    tokens = [f" {names[column]}:{value:.8g}" for column, value in entries]
    segment_strings = np.array(
        ["".join(tokens[start:stop]) for start, stop in pairwise(segments.indptr)], "S"
    )
    widths = np.char.str_len(segment_strings)
    levels, labels = np.unique(labels, return_inverse=True)
    label_strings = np.array([f"{level:.7g}" for level in levels.tolist()], "S")
    with path.open("wb") as file:
        for batch in iter_slices(len(order), ROWS_PER_BATCH):
            codes = design.encode_blocks(pairs.take(order[batch])).T
            columns = [
                segment_strings[segment_codes].astype(f"S{max(widths[segment_codes].max(), 1)}")
                for segment_codes in codes
            ]
            lines = np.rec.fromarrays(
                [label_strings[labels[order[batch]]], *columns, np.full(len(codes.T), b"\n")]
            )
            file.write(lines.tobytes().translate(None, b"\0"))
