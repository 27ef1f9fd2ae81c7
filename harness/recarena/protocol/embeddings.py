"""Encoding item embeddings as vectors, and as cluster features for models that need attributes."""

import numpy as np
import pandas as pd

from recarena.data.dataset import SideTable
from recarena_adapters import Features
from recarena_adapters.arrays import iter_slices
from recarena_adapters.data import CLUSTER_FIELD_PREFIX

CLUSTER_COUNTS = (8, 32, 128, 512)
MIN_CLUSTER_SIZE = 5
K_MEANS_ITERATIONS = 10
K_MEANS_SAMPLE_SIZE = 20_000


def encode_vectors(
    table: SideTable | None, ids: pd.Index
) -> tuple[np.ndarray | None, Features | None]:
    """Return centred unit vectors (zeros for an id without an embedding) and their clusters."""
    if table is None or table.vectors is None:
        return None, None
    vectors = table.vectors.reindex(ids).to_numpy(np.float32, copy=True)
    embedded_ids = np.flatnonzero(~np.isnan(vectors[:, 0])).astype(np.int32)
    if not len(embedded_ids):
        return None, None
    # A language model's vectors share a large mean, which makes any two items look alike.
    vectors = _normalise_rows(np.nan_to_num(vectors - vectors[embedded_ids].mean(axis=0)))
    cluster_counts = [n for n in CLUSTER_COUNTS if n * MIN_CLUSTER_SIZE <= len(embedded_ids)] or [2]
    cluster_counts[0] = min(cluster_counts[0], len(embedded_ids))
    columns = [
        _run_k_means(vectors[embedded_ids], n) + sum(cluster_counts[:level])
        for level, n in enumerate(cluster_counts)
    ]
    clusters = Features(
        len(ids),
        embedded_ids.repeat(len(cluster_counts)),
        np.column_stack(columns).ravel().astype(np.int32),
        np.arange(len(cluster_counts), dtype=np.int32).repeat(cluster_counts),
        tuple(str(label) for n in cluster_counts for label in range(n)),
        tuple(f"{CLUSTER_FIELD_PREFIX} of {n}" for n in cluster_counts),
    )
    return vectors, clusters


def _run_k_means(vectors: np.ndarray, cluster_count: int) -> np.ndarray:
    """Run spherical k-means. Ids are in hash order, so the first rows are a random sample."""

    def find_nearest_centres(points: np.ndarray) -> np.ndarray:
        batches = iter_slices(len(points), K_MEANS_SAMPLE_SIZE)
        return np.concatenate([(points[batch] @ centres.T).argmax(axis=1) for batch in batches])

    centres = vectors[:cluster_count]
    sample = vectors[:K_MEANS_SAMPLE_SIZE]
    for _ in range(K_MEANS_ITERATIONS):
        sums = pd.DataFrame(sample).groupby(find_nearest_centres(sample)).sum()
        centres = _normalise_rows(sums.reindex(range(cluster_count), fill_value=0).to_numpy())
    return find_nearest_centres(vectors)


def _normalise_rows(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)
