"""A significant difference must hold for the models, not for one seed."""

import numpy as np
import pytest

from recarena.evaluation.bootstrap import RatioStats, ResamplingUnits
from recarena.evaluation.comparison import compare_models
from recarena.evaluation.evaluator import Scores
from recarena.metrics.registry import parse_metric
from recarena.report.sections.verdict import build_verdict
from recarena.report.write import write_report
from recarena.tuning.replicates import choose_replicate_params, list_replicate_quantiles
from recarena.tuning.search import Search, Trial

NDCG = parse_metric("ndcg@10")
USER_COUNT = 200
UNITS = ResamplingUnits(np.arange(USER_COUNT))
ONES = np.ones(USER_COUNT, "f4")
SEED_DEPENDENT_ADAPTER = """
    import numpy as np
    from recarena_adapters import Adapter

    class SeedDependent(Adapter):
        "Popularity or its reverse, depending on the seed."
        salt: int = 0

        def fit(self, train):
            self.scores = np.bincount(train.items, minlength=train.n_items).astype(float)
            self.scores *= 1 if (train.seed == 0) == self.salt else -1

        def score(self, users):
            return np.tile(self.scores, (len(users), 1))
"""


def make_scores(values):
    return Scores({NDCG.name: values.mean()}, {NDCG.name: RatioStats(UNITS, values, ONES)})


def simulate_significance_rate(difference, folds, replicated, simulation_count=150):
    """Each fit's seed shifts all users' values equally, by twice the paired standard error."""
    rng = np.random.default_rng(0)
    significant_count = 0
    for _ in range(simulation_count):
        samples = {}
        deviations = {}
        for name, mean in (("a", 0.3 + difference), ("b", 0.3)):
            seed_effects = rng.normal(0, 0.01, folds)
            samples[name, NDCG.name] = [
                [make_scores(rng.normal(mean + effect, 0.05, USER_COUNT))]
                for effect in seed_effects
            ]
            replicate_count = len(list_replicate_quantiles(0, folds, 1)) if replicated else 0
            deviations[name, NDCG.name] = (
                rng.normal(0, 0.01, (replicate_count, folds)) - seed_effects
            ).ravel()
        comparison = compare_models(samples, ["a", "b"], None, [NDCG], NDCG, 0, deviations)
        significant_count += comparison.tests[0]["significant"]
    return significant_count / simulation_count


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.slow
def test_replicates_control_false_positive_rate(folds):
    assert simulate_significance_rate(0, folds, replicated=False, simulation_count=40) > 0.25
    assert simulate_significance_rate(0, folds, replicated=True) <= 0.07


@pytest.mark.parametrize("folds", [1, 3])
def test_real_difference_is_significant_with_replicates(folds):
    assert simulate_significance_rate(0.1, folds, replicated=True, simulation_count=40) > 0.85


def test_replicates_use_trials_that_win_resamples():
    rng = np.random.default_rng(0)

    def make_trial(name, mean):
        values = rng.normal(0, 0.1, USER_COUNT)
        values += mean - values.mean()
        return Trial({"name": name}, mean, sums=RatioStats(UNITS, values, ONES))

    def choose_names(trials, fixed_trial_count):
        search = Search(
            trials, int(np.argmax([t.value for t in trials])), False, [], fixed_trial_count
        )
        return [
            params["name"]
            for params in choose_replicate_params(search, 1, [1 / 6, 1 / 2, 5 / 6], 0)
        ]

    poor, close, best = make_trial("poor", 0.1), make_trial("close", 0.299), make_trial("best", 0.3)
    assert choose_names([poor, best], fixed_trial_count=2) == ["best"] * 3
    assert choose_names([poor, close, best], fixed_trial_count=3) == ["best", "best", "close"]
    assert choose_names([poor, best], fixed_trial_count=1) == [
        "best",
        "best",
        "poor",
    ]  # if best is not drawn


@pytest.mark.slow
def test_seed_effect_is_significant_only_without_replicates(project):
    project.write_file("seeded.py", SEED_DEPENDENT_ADAPTER)
    models = [{"model": "./seeded.py:SeedDependent", "grid": {"salt": [0, 1]}}]
    default = project.run(models=models, tune=None)
    assert not default.comparisons["significant"].any()
    untuned = project.run(models=models, tune=False)
    assert untuned.comparisons["significant"].all()
    assert "significant for these fits" in build_verdict(untuned)
    report = write_report(untuned, project.directory / "report").parent
    for file in ("index.html", "README.md", "leaderboard.tex", "method.tex"):
        assert "hold for these fits only" in (report / file).read_text()


def test_timed_out_search_qualifies_verdict(project):
    results = project.run(models=["native.rp3beta", "native.popular"], tune={"seconds": 1e-9})
    assert "they leave out how native.rp3beta would vary" in build_verdict(results)


def test_fit_seeds_are_distinct(project):
    results = project.run(
        split={"method": "kfold", "folds": 2}, models=["native.random"], tune=None
    )
    assert results.fits["fit_seed"].nunique() == len(results.fits) == 6


@pytest.mark.parametrize(
    ("condition", "expected_text"),
    [
        ("train.seed == 0", "how M would vary"),
        ("len(train) > 1100", "every trial of a search failed"),
    ],
)
def test_failed_fits_qualify_verdict(project, condition, expected_text):
    project.write_file(
        "m.py",
        f"""
        from recarena_adapters import Range, param
        from recarena_adapters.native.baselines import Popular

        class M(Popular):
            unused: float = param(1.0, Range(0, 2))

            def fit(self, train):
                assert {condition}
                super().fit(train)
        """,
    )
    results = project.run(models=["./m.py:M", "native.rp3beta"], relevant="all", tune={"trials": 2})
    assert expected_text in build_verdict(results)
    assert results.leaderboard.set_index("model")["seed_sd"].isna().to_dict() == {
        "M": True,
        "native.rp3beta": False,
    }


def test_seed_sd_is_standard_deviation_over_seeds():
    values = [0.30, 0.31, 0.33, 0.36]
    samples = {("a", NDCG.name): [[make_scores(np.full(USER_COUNT, value)) for value in values]]}
    comparison = compare_models(samples, ["a"], None, [NDCG], NDCG, 0)
    assert comparison.seed_sds["a"] == pytest.approx(np.std(values, ddof=1))
