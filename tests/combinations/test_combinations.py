"""No combination of settings leaks: each is run on noise, and again with other test rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from combinations import noise
from combinations.pairwise import draw_covering_cases, get_pairs, is_random_split, list_valid_cases
from recarena.config.plan import load_plan
from recarena.execution.executor import Executor
from recarena.execution.limits import Limits
from recarena.experiment.prepare import PreparedExperiment, prepare_experiment
from recarena.experiment.runner import ExperimentRunner
from recarena.protocol import example_folds
from recarena.tuning import replicates

CASES = draw_covering_cases(seed=0)
# The quick tier runs this one case, so that it covers `native.stack`.
QUICK_CASE = next(case for case in CASES if case["split"] == "holdout" and case["data"] != "clicks")
K = 5
MAX_Z_SCORE = 4.5  # exceeded once in 150,000 comparisons
STACK_MEMBERS = ["native.sar", "native.sequential_rules", "native.content_knn", "native.popular"]
# `sar` lists all of a user's items first, and `buy_again` the purchased ones: both expose a leak.
LIST_KEYS = {
    "metrics": [f"precision@{K}"],
    "models": [
        "native.random",
        "native.popular",
        "native.buy_again",
        "native.sar",
        {"model": "native.stack", "params": {"members": STACK_MEMBERS, "trees": 10}},
    ],
}
CLICK_KEYS = {
    "metrics": ["roc_auc"],
    "models": [
        "native.bias",
        {"model": "native.bayes_fm", "params": {"samples": 10, "burn_in": 5}},
    ],
}


@dataclass
class Run:
    prepared: PreparedExperiment
    results: dict  # by model
    outputs: dict  # by model and fold index

    def get_choices(self, fold_index):
        """Return each model's final parameters, and the validation scores that decided them."""
        return {
            name: (
                fit.params,
                [[t.value for t in search.trials] for search in fit.searches.values()],
            )
            for name, result in self.results.items()
            for key, fit in result.fits.items()
            if key.fold == fold_index
        }

    def get_lists(self, model, fold_index):
        """Return the lists as a table of item ids, by user id."""
        encoded = self.prepared.encoded
        users = encoded.users.text[self.prepared.folds[fold_index].test_users]
        item_ids = np.append(encoded.items.text, "")
        return pd.DataFrame(item_ids[self.outputs[model, fold_index].items], users)


@pytest.fixture(scope="module")
def executor():
    with Executor(Limits(), jobs=1, fresh=True) as executor:
        yield executor


@pytest.fixture
def run_experiment(executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(replicates, "REPLICATES", 0)
    monkeypatch.setattr(example_folds, "MAX_FOLDS", 2)

    def run(case, rows):
        keys = CLICK_KEYS if case["data"] == "clicks" else LIST_KEYS
        plan = load_plan(noise.write_experiment(case, rows) | keys | {"tune": {"trials": 2}})
        prepared = prepare_experiment(plan)
        outputs = {}
        runner = ExperimentRunner(
            prepared,
            executor,
            on_output=lambda name, key, out: outputs.update({(name, key.fold): out}),
        )
        results = {result.name: result for result in runner.run(prepared.plan.models)}
        assert not {name: result.failure for name, result in results.items() if result.failure}
        return Run(prepared, results, outputs)

    return run


def mask_held_out_rows(case, rows, prepared, fold):
    """Find the input rows that a fold holds out, whether or not they are scored."""
    held_out = fold.unmerged_test()
    columns = {
        "user": prepared.encoded.users.text[held_out.users],
        "item": prepared.encoded.items.text[held_out.items],
    }
    if case["data"] == "clicks" or not is_random_split(case):
        columns["time"] = held_out.times.astype(int)
    index = pd.MultiIndex.from_frame(pd.DataFrame(columns))
    is_held_out = rows.set_index([*columns]).index.isin(index)
    if case["split"] == "leave_one_out" and case["data"] == "events":
        is_held_out &= rows["event"] == "purchase"
    if case["filter"] == "min_rating":
        is_held_out &= rows["rating"] >= noise.MIN_RATING
    return np.asarray(is_held_out)


def mask_possible_hits(case, rows, prepared, fold):
    """Mask the users x items that could have been test pairs, from the input rows alone."""
    users = prepared.encoded.users.text
    items = prepared.encoded.items.text
    is_held_out = mask_held_out_rows(case, rows, prepared, fold)
    test_starts = rows["user"].map(rows[is_held_out].groupby("user")["time"].min())
    is_known = ~is_held_out
    if case["filter"] == "min_rating":
        is_known &= rows["rating"] >= noise.MIN_RATING
    is_target = rows["event"] == "purchase" if case["data"] == "events" else True
    if is_random_split(case):  # all the rows of a pair are on one side
        is_blocked = is_known
    elif fold.repeat_items:  # a second row of the same time would be a duplicate
        is_blocked = is_known & is_target & (rows["time"] == test_starts)
    else:
        is_seen = is_target | (case["candidates"] == "file")
        is_blocked = is_known & is_seen & (rows["time"] <= test_starts)
    is_possible = np.tile(fold.stats.catalogue, (len(users), 1))
    if case["candidates"] == "items":
        is_possible &= items.isin(noise.IN_STOCK)
    blocked = rows[is_blocked & rows["user"].isin(users) & rows["item"].isin(items)]
    is_possible[users.get_indexer(blocked["user"]), items.get_indexer(blocked["item"])] = False
    if fold.candidates is not None:
        is_possible &= build_mask(fold.candidates, is_possible.shape)
    return is_possible


def build_mask(pairs, shape):
    mask = np.zeros(shape, bool)
    mask[pairs.users, pairs.items] = True
    return mask


def assert_lists_are_possible_and_at_chance(case, rows, run):
    """A list of k of a user's n possible items has a hypergeometric number of hits."""
    excess_hits = dict.fromkeys(run.results, 0.0)
    variance = 0.0
    for fold_index, fold in enumerate(run.prepared.folds):
        users = fold.test_users[fold.evaluated_indices]
        is_possible = mask_possible_hits(case, rows, run.prepared, fold)
        is_relevant = build_mask(fold.test.take(fold.test_positives), is_possible.shape)
        sizes = is_possible[users].sum(axis=1)
        lengths = np.minimum(sizes, K)
        rates = (is_relevant & is_possible)[users].sum(axis=1) / sizes.clip(1)
        variance += (lengths * rates * (1 - rates) * (sizes - lengths) / (sizes - 1).clip(1)).sum()
        for model, result in run.results.items():
            lists = run.outputs[model, fold_index].items[fold.evaluated_indices]
            assert (is_possible[users[:, None], lists] | (lists < 0)).all(), f"{model} cannot hit"
            assert ((lists >= 0).sum(axis=1) == lengths).all(), f"{model} has a short list"
            metric = run.prepared.rank_by.name
            hit_count = result.collect_scores(metric)[fold_index][0].values[metric] * K * len(users)
            excess_hits[model] += hit_count - (lengths * rates).sum()
    z_scores = {model: excess / np.sqrt(variance) for model, excess in excess_hits.items()}
    assert not {model: z for model, z in z_scores.items() if not abs(z) < MAX_Z_SCORE}


def assert_clicks_are_at_chance(case, run):
    """Under chance, the AUC is Mann and Whitney's statistic, whose variance is known."""
    variances = []
    for fold in run.prepared.folds:
        click_count = fold.test.ratings.sum()
        variances.append((len(fold.test) + 1) / (12 * click_count * (len(fold.test) - click_count)))
    design_effect = (0.8 + 0.2 * 2**2) / 1.2 if case["duplicates"] else 1
    error = np.sqrt(design_effect * sum(variances)) / len(variances)
    z_scores = {
        name: (result.compute_mean("roc_auc") - 0.5) / error for name, result in run.results.items()
    }
    assert not {model: z for model, z in z_scores.items() if not abs(z) < MAX_Z_SCORE}


def assert_same_outputs(case, run, changed_run, fold_index, has_same_test_rows):
    assert changed_run.get_choices(fold_index) == run.get_choices(fold_index)
    for model in run.results:
        if case["data"] == "clicks":
            outputs = (one_run.outputs[model, fold_index] for one_run in (run, changed_run))
            np.testing.assert_array_equal(*(output.predictions for output in outputs))
        # Sampled and listed candidates include the test items, so they change with the test rows.
        elif has_same_test_rows or case["candidates"] in ("all", "items"):
            lists = run.get_lists(model, fold_index)
            changed_lists = changed_run.get_lists(model, fold_index)
            users = lists.index.intersection(changed_lists.index)
            assert len(users) > len(lists) / 2
            pd.testing.assert_frame_equal(lists.loc[users], changed_lists.loc[users], obj=model)


def test_cases_cover_every_valid_pair_of_settings():
    expected = set().union(*map(get_pairs, list_valid_cases()))
    assert set().union(*map(get_pairs, CASES)) == expected


@pytest.mark.parametrize(
    ("seed", "case"),
    [
        pytest.param(
            seed,
            case,
            id="-".join(map(str, case.values())),
            marks=() if case is QUICK_CASE else pytest.mark.slow,
        )
        for seed, case in enumerate(CASES)
    ],
)
def test_combination_does_not_leak_test_rows(run_experiment, seed, case):
    rng = np.random.default_rng(seed)
    rows = noise.generate_noise(case, rng)
    noise.write_other_inputs(case, rows, rng)
    run = run_experiment(case, rows)
    if case["data"] == "clicks":
        assert_clicks_are_at_chance(case, run)
    else:
        assert_lists_are_possible_and_at_chance(case, rows, run)

    # No fold trains on the last window. Under kfold, only the fold itself does not.
    fold_index = 1 if case["split"] == "windows" else 0
    is_test = mask_held_out_rows(case, rows, run.prepared, run.prepared.folds[fold_index])
    changed_run = run_experiment(case, noise.change_test_rows(case, rows, is_test, rng))
    assert changed_run.prepared.encoded.compute_hash() != run.prepared.encoded.compute_hash()
    for index in range(fold_index + 1):
        assert_same_outputs(case, run, changed_run, index, has_same_test_rows=index < fold_index)
