"""Every model's untuned scores on real data, which any machine with a package index can fetch."""

from fnmatch import fnmatch
from pathlib import Path

import pandas as pd
import pytest

from builtin_models import FAST_PARAMS
from recarena_adapters.registry import BUILT_IN

PINNED = pd.read_csv(Path(__file__).with_name("pinned_scores.csv"), index_col="model")
LIBRARIES = sorted({name.partition(".")[0] for name in BUILT_IN})

TOLERANCES = {"ndcg@10": 0.001, "rmse": 0.0005}
# SGD, sampling and boosting amplify rounding errors, which differ between processors.
STOCHASTIC_TOLERANCES = {"ndcg@10": 0.012, "rmse": 0.003}
STOCHASTIC_MODELS = """
    cornac.bivae cornac.mult_vae cornac.neumf implicit.bpr implicit.lmf lenskit.flex_mf
    lenskit.funk_svd lightfm.* lightgbm.* native.bayes_fm native.contextual_mf native.pmf native.rbm
    native.rsvd native.sasrec native.stack recbole.* rectools.* surprise.svd surprise.svdpp
    torchfm.* xlearn.*
"""


def get_tolerance(model, metric):
    is_stochastic = any(fnmatch(model, pattern) for pattern in STOCHASTIC_MODELS.split())
    return (STOCHASTIC_TOLERANCES if is_stochastic else TOLERANCES)[metric]


def test_every_built_in_model_has_pinned_scores():
    assert sorted(PINNED.index) == sorted(BUILT_IN)


@pytest.mark.libraries
@pytest.mark.parametrize("library", LIBRARIES)
def test_scores_match_pinned_values(project, library):
    names = [name for name in BUILT_IN if name.startswith(f"{library}.")]
    results = project.run(
        dataset="movielens-small",
        filter={"min_user": 5, "min_item": 5},
        models=[{"model": name, "params": FAST_PARAMS.get(name, {})} for name in names],
        metrics=list(TOLERANCES),
    )
    scores = results.leaderboard.set_index("model").reindex(columns=list(TOLERANCES)).stack()
    expected = {
        (name, metric): pytest.approx(score, abs=get_tolerance(name, metric), nan_ok=True)
        for (name, metric), score in PINNED.loc[names].stack().items()
    }
    assert scores.to_dict() == expected
