import pytest

from recarena.report.sections.method import describe_method
from recarena.report.view import LeaderboardView
from report.synthetic import build_results, build_row


@pytest.fixture
def describe_experiment(tmp_path):
    def describe(seeds=1, **experiment):
        models = [build_row("a", 0.3, trials=20), build_row("b", 0.2)]
        return describe_method(
            LeaderboardView.from_results(
                build_results(tmp_path, models, experiment=experiment, seeds=seeds)
            )
        )

    return describe


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ({"method": "holdout", "share": 0.1}, "a random holdout of 10% of the interactions"),
        ({"method": "kfold", "folds": 3}, "3-fold cross-validation"),
        ({"method": "user_holdout"}, "20% of each user's interactions"),
        ({"method": "leave_last", "n": 2}, "each user's last 2 interactions"),
        ({"method": "temporal"}, "the latest 20%"),
        ({"method": "cold_users"}, "a random 20% of the users"),
        ({"method": "official", "sets": ["ua", "ub"]}, "own splits (ua and ub)"),
        ({"method": "given", "train": "a", "test": "b"}, "given training and test files"),
    ],
)
def test_method_describes_split(describe_experiment, split, expected):
    assert expected in describe_experiment(split=split)


def test_method_reflects_experiment_settings(describe_experiment):
    split = {"method": "cold_items", "share": 0.1}
    text = describe_experiment(
        3, split=split, filter={"min_item": 5}, tune={"seconds": 60}, train_on="all"
    )
    for expected in (
        "a random 10% of the items",
        "only items with at least 5 interactions",
        "the others from every training row",
        "lists rank all held-out items",
        "10 trials or 60 s",
        "resamples of the evaluated users and items",
        "means over 3 seeds",
    ):
        assert expected in text


def test_method_ends_with_experiment_notes(describe_experiment):
    note = "We saw the test scores first."
    assert describe_experiment(notes=note).endswith(note)
