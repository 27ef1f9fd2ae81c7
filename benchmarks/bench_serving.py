"""A saved ALS model against implicit's own calls, with the same vectors and one thread."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

import recarena
from benchmarks.common import Finding, check_limit, check_speedup, time_call

PARAMS = {"factors": 64, "regularization": 20.0, "alpha": 4.0}
BATCH_SIZE = 1000
K = 10
COLD_START_SCRIPT = """
import sys, time
start = time.perf_counter()
from recarena import load_model
imported = time.perf_counter()
model = load_model(sys.argv[1])
loaded = time.perf_counter()
model.recommend(sys.argv[2])
print(imported - start, loaded - imported, time.perf_counter() - loaded)
"""


def check_overlap(actual: np.ndarray, expected: np.ndarray) -> str:
    overlap = (
        (actual.reshape(expected.shape)[:, :, None] == expected[:, None, :]).any(axis=2).mean()
    )
    assert overlap > 0.995, overlap
    return f"{overlap:.2%} of the items agree"


def measure_dataset(data: str, source: recarena.Dataset, directory: Path) -> Iterator[Finding]:
    rows = source.interactions[["user", "item"]]
    with recarena.model("implicit.als", **PARAMS).fit(rows) as fitted:
        fitted.save(directory)
    model = recarena.load_model(directory)
    users, items = model.vectors()
    command = [sys.executable, "-c", COLD_START_SCRIPT, directory, str(users.index[0])]
    timings = [subprocess.check_output(command).split() for _ in range(3)]
    import_seconds, load_seconds, first_call_seconds = np.array(timings, float).min(axis=0)
    note = f"after {import_seconds:.2f} s of imports; first answer {first_call_seconds:.2f} s"
    work = f"{data}: loading ({note})"
    yield check_limit(work, load_seconds, 0.3, "s")

    peer = AlternatingLeastSquares(**PARAMS, num_threads=1)
    peer.user_factors, peer.item_factors = (np.array(v, order="C") for v in (users, items))
    codes = users.index.get_indexer(rows["user"]), items.index.get_indexer(rows["item"])
    matrix = csr_matrix((np.ones(len(rows), np.float32), codes))[:BATCH_SIZE]
    histories = {n: items.index[row.indices].tolist() for n, row in enumerate(matrix)}
    seconds, lists = time_call(lambda: model.recommend_for(histories, K), 5)
    peer_seconds, (expected, _) = time_call(
        lambda: peer.recommend(np.arange(BATCH_SIZE), matrix, K, recalculate_user=True), 5
    )
    note = check_overlap(items.index.get_indexer(lists["item"]), expected)
    yield check_speedup(
        f"{data}: {BATCH_SIZE:,} histories", seconds, "implicit", peer_seconds, 2, note
    )

    seconds, lists = time_call(lambda: model.similar_items(items.index, K), 2)
    peer_seconds, (_, cosines) = time_call(
        lambda: peer.similar_items(np.arange(len(items)), K + 1), 2
    )
    # Items with the same users have the same vector, so only the scores must agree.
    np.testing.assert_allclose(lists["score"], cosines[:, 1:].ravel(), atol=1e-4)
    yield check_speedup(f"{data}: similar items for all", seconds, "implicit", peer_seconds, 2)

    for work, call in (
        ("user", lambda n: model.recommend(users.index[n], K)),
        ("history", lambda n: model.recommend_for({0: histories[n]}, K)),
    ):
        median = np.median(
            [time_call(lambda call=call, n=n: call(n))[0] for n in range(BATCH_SIZE)]
        )
        yield check_limit(f"{data}: one {work}, the median", 1000 * median, 1, "ms")


def measure() -> Iterator[Finding]:
    gowalla = Path(os.environ["RECARENA_DATA"], "gowalla", "train.txt")
    with tempfile.TemporaryDirectory() as name:
        yield from measure_dataset("ML-1M", recarena.load("movielens-1m"), Path(name))
        yield from measure_dataset(
            "Gowalla", recarena.load(gowalla, layout="adjacency"), Path(name)
        )
