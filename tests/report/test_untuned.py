"""A model that was not searched is named as untuned in every output."""

import pytest

import recarena
from recarena.report.render.terminal import format_leaderboard, format_study
from recarena.report.sections.verdict import build_verdict
from recarena.report.write import write_report

EPOCHS_ONLY = """
import numpy as np
from recarena_adapters import Epochs, FactorAdapter, Factors, param

class EpochsOnly(FactorAdapter):
    epochs: int = param(2, Epochs(1, 4))

    def factorise(self, train):
        factors = Factors(np.ones((train.n_users, 1)), np.ones((train.n_items, 1)))
        for _ in range(self.epochs):
            self.end_epoch(lambda: factors)
        return factors
"""
MODELS = ["./mine.py:EpochsOnly", "native.rp3beta", "native.popular"]
EXPECTED_NOTE = "Untuned, with no search or one of the epochs alone: EpochsOnly."


def join_lines(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_model_searched_for_epochs_alone_is_named_in_every_output(project):
    project.write_file("mine.py", EPOCHS_ONLY)
    results = project.run(models=MODELS, tune={"trials": 3}, metrics=["ndcg@10"])
    directory = write_report(results, project.directory / "report").parent
    for name in ("index.html", "README.md", "leaderboard.tex", "costs.tex", "method.tex"):
        assert EXPECTED_NOTE in join_lines((directory / name).read_text()), name
    assert EXPECTED_NOTE in join_lines(format_leaderboard(results))
    assert "EpochsOnly ran untuned" in build_verdict(results)
    assert "untuned" in results._repr_html_()


@pytest.mark.slow
def test_study_names_the_experiments_in_which_a_model_is_untuned(project):
    datasets = [{"name": "searched"}, {"name": "fixed", "tune": {"trials": 1}}]
    keys = {"dataset": "ratings.csv", "tune": {"trials": 2}, "models": ["native.rp3beta"]}
    study = recarena.run(keys | {"datasets": datasets}, report=False)
    assert "fixed: No model was tuned" in join_lines(format_study(study))
    assert study.results["searched"].untuned_models == []
