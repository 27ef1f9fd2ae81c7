"""The accuracy lost by 10 trials against 100, on data held out from `learn_starts`."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import recarena
from benchmarks.common import Finding, check_limit, find_user_file

TOP_K_MODELS = [
    "implicit.als", "implicit.bpr", "lightfm.warp", "lenskit.ease", "implicit.item_knn",
    "lenskit.item_knn", "lenskit.user_knn",
]  # fmt: skip
FIVE_CORE = {"min_user": 5, "min_item": 5}


def run_search(experiment: dict[str, Any], trials: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        results = recarena.run(experiment | {"tune": {"trials": trials}}, out=out, report=False)
    validation = results.trials.query("chosen").set_index("model")["value"]
    test = results.leaderboard.set_index("model")[results.manifest.rank_by]
    return pd.DataFrame({"validation": validation, "test": test})


def measure() -> Iterator[Finding]:
    top_k = {"split": "user_holdout", "metrics": "ndcg@10", "models": TOP_K_MODELS}
    ratings = {"metrics": "rmse", "models": ["surprise.svd", "lenskit.item_knn"]}
    experiments = {
        "ML-100K": top_k | {"dataset": "movielens-100k"},
        "Last.fm": top_k | {"dataset": find_user_file("lastfm-plays.dat"), "filter": FIVE_CORE},
        "ML-100K, ratings": ratings | {"dataset": "movielens-100k"},
        "Amazon, ratings": ratings | {"dataset": find_user_file("amazon-electronics.csv")},
    }
    experiments["ML-100K, ratings"]["models"] = [*ratings["models"], "surprise.knn_baseline"]
    losses = []
    for data, experiment in experiments.items():
        short_search = run_search(experiment, 10)
        long_search = run_search(experiment, 100)
        sign = -1 if experiment["metrics"] == "rmse" else 1
        for model, loss in (100 * sign * (1 - short_search / long_search)).iterrows():
            losses.append(loss)
            work = (
                f"{data}: `{model}` loses on validation (and {loss['test']:.1f}% on the test rows)"
            )
            yield check_limit(work, loss["validation"], 3, "%")
    validation_loss, test_loss = np.mean(losses, axis=0)
    yield check_limit(
        f"The mean loss (and {test_loss:.1f}% on the test rows)", validation_loss, 1.5, "%"
    )
