"""A baseline on Surprise's own API: `python -m benchmarks.surprise_script rmse|lists FILE`."""

import heapq
import json
import math
import sys
import time
from collections import defaultdict

import surprise
from joblib import Parallel, cpu_count, delayed
from surprise.model_selection import KFold, cross_validate

MODELS = {
    "surprise.svdpp": surprise.SVDpp(cache_ratings=True, random_state=0),
    "surprise.knn_baseline": surprise.KNNBaseline(verbose=False),
    "surprise.slope_one": surprise.SlopeOne(),
    "surprise.svd": surprise.SVD(random_state=0),
    "surprise.nmf": surprise.NMF(random_state=0),
}


def evaluate_fold(
    model: surprise.AlgoBase, train: surprise.Trainset, test: list
) -> tuple[float, list[float]]:
    """Return the elapsed seconds, and the RMSE and the NDCG@10 over the whole catalogue."""
    start = time.perf_counter()
    model.fit(train)
    positives = defaultdict(set)
    for user, item, rating in test:
        if rating >= 4:
            positives[user].add(item)
    catalogue = [train.to_raw_iid(item) for item in train.all_items()]
    gains = []
    for user, items in positives.items():
        seen = {train.to_raw_iid(item) for item, _ in train.ur[train.to_inner_uid(user)]}
        scores = {i: model.predict(user, i, clip=False).est for i in catalogue if i not in seen}
        top = heapq.nlargest(10, scores, key=scores.__getitem__)
        ideal = sum(1 / math.log2(rank + 2) for rank in range(min(10, len(items))))
        gains.append(sum((i in items) / math.log2(r + 2) for r, i in enumerate(top)) / ideal)
    metrics = [surprise.accuracy.rmse(model.test(test), verbose=False), sum(gains) / len(gains)]
    return time.perf_counter() - start, metrics


if __name__ == "__main__":
    data = surprise.Dataset.load_from_file(sys.argv[2], surprise.Reader(sep=","))
    folds = KFold(5, random_state=0)
    if sys.argv[1] == "rmse":
        results = (
            cross_validate(model, data, ["rmse"], folds, n_jobs=-1) for model in MODELS.values()
        )
        scores = [[result["test_rmse"].mean()] for result in results]
        seconds = None
    else:
        fold = next(folds.split(data))
        jobs = (delayed(evaluate_fold)(model, *fold) for model in MODELS.values())
        times, scores = zip(*Parallel(n_jobs=-1)(jobs), strict=True)
        seconds = 5 * sum(times) / cpu_count()  # as if all five folds kept every core busy
    print(json.dumps({"seconds": seconds, "scores": dict(zip(MODELS, scores, strict=True))}))
