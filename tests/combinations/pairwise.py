"""The settings whose combinations are tested, and a seeded choice that covers every valid pair.

A new feature adds its values to `SETTINGS`, any constraint to `is_valid`, and its keys to
`noise.write_experiment`.
"""

import random
from itertools import combinations, product

RANDOM_SPLITS = ("holdout", "kfold", "user_holdout", "held_out_users", "cold_users", "cold_items")
PER_USER_TIME_SPLITS = ("leave_last", "leave_one_out")
GLOBAL_TIME_SPLITS = ("temporal_share", "temporal_date", "windows", "given")
SETTINGS = {
    "data": ("ratings", "log", "events", "clicks"),
    "duplicates": (False, True),
    "time_unit": ("second", "day"),
    "split": (*RANDOM_SPLITS, *PER_USER_TIME_SPLITS, *GLOBAL_TIME_SPLITS, "default"),
    "repeat_items": ("auto", True, False),
    "candidates": ("all", "items", "sample", "file"),
    "refit": (True, False),
    "filter": ("none", "minimums", "min_rating"),
}


def is_random_split(case):
    if case["split"] == "default":
        return case["data"] == "ratings"
    return case["split"] in RANDOM_SPLITS


def is_valid(case):
    if case["filter"] == "min_rating" and case["data"] != "ratings":
        return False
    if case["data"] == "clicks":  # there are no lists
        return case["repeat_items"] is not True and case["candidates"] in ("all", "items")
    return case["repeat_items"] is not True or not is_random_split(case)


def list_valid_cases():
    cases = (dict(zip(SETTINGS, values, strict=True)) for values in product(*SETTINGS.values()))
    return [case for case in cases if is_valid(case)]


def get_pairs(case):
    return set(combinations(case.items(), 2))


def draw_covering_cases(seed, sample_size=100):
    """Add the best of a sample of cases with an uncovered pair, until every pair is covered."""
    rng = random.Random(seed)
    valid_cases = list_valid_cases()
    rng.shuffle(valid_cases)
    cases_by_pair = {}
    for case in valid_cases:
        for pair in combinations(case.items(), 2):
            cases_by_pair.setdefault(pair, []).append(case)
    uncovered = set(cases_by_pair)
    chosen = []
    for pair, cases in sorted(cases_by_pair.items(), key=lambda entry: len(entry[1])):
        if pair in uncovered:
            sample = rng.sample(cases, min(sample_size, len(cases)))
            chosen.append(max(sample, key=lambda case: len(get_pairs(case) & uncovered)))
            uncovered -= get_pairs(chosen[-1])
    return chosen
