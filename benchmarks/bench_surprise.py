"""Five of Surprise's models on ML-100K, 5 folds: the whole command, against Surprise's own API."""

import json
from collections.abc import Iterator

import recarena
from benchmarks.commands import create_workspace
from benchmarks.common import Finding, check_speedup
from benchmarks.surprise_script import MODELS


def measure() -> Iterator[Finding]:
    experiment = {"dataset": "movielens-100k", "split": "kfold", "models": list(MODELS)}
    with create_workspace() as workspace:
        rows = recarena.load("movielens-100k").interactions[["user", "item", "rating"]]
        rows.to_csv(workspace.directory / "rows.csv", header=False, index=False)
        for mode, metrics, peer, target in (
            ("rmse", ["rmse"], "cross_validate", 1),
            ("lists", ["rmse", "ndcg@10"], "a script on its API, one fold scaled to five", 20),
        ):
            result = workspace.run_uncached(experiment | {"metrics": metrics})
            peer_result = workspace.run_python("-m", "benchmarks.surprise_script", mode, "rows.csv")
            leaderboard = recarena.Results.read(
                workspace.directory / "results/bench"
            ).leaderboard.set_index("model")
            # The folds are drawn differently, so the scores agree only as two random splits do.
            peer_output = json.loads(peer_result.output.splitlines()[-1])
            for model, scores in peer_output["scores"].items():
                if (abs(leaderboard.loc[model, metrics] - scores) > 0.015).any():
                    raise AssertionError(
                        f"{model}: {leaderboard.loc[model, metrics]} against {scores}"
                    )
            work = f"Surprise's five models, ML-100K, 5 folds, {' and '.join(metrics)}"
            yield check_speedup(
                work, result.seconds, peer, peer_output["seconds"] or peer_result.seconds, target
            )
