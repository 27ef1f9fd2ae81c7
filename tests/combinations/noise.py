"""Data whose users, items, times and outcomes are independent and uniform, as an experiment."""

from pathlib import Path

import numpy as np
import pandas as pd

from combinations.pairwise import PER_USER_TIME_SPLITS, is_random_split

USER_COUNT = 600
ITEM_COUNT = 50
ROWS_PER_USER = 16
RARE_ID_COUNT = 20
DAY = 86_400
START = 1_704_067_200  # 2024-01-01
TEST_START = START + 8 * DAY
WINDOWS_END = START + 9 * DAY
END = START + 10 * DAY
MIN_RATING = 3
NEGATIVE_COUNT = 15

USERS = [f"u{index}" for index in range(USER_COUNT)]
ITEMS = [f"i{index}" for index in range(ITEM_COUNT)]
IN_STOCK = ITEMS[:40]
OUTCOMES = {
    "ratings": ("rating", [1, 2, 3, 4, 5]),
    "log": ("quantity", [1, 2, 3]),
    "events": ("event", ["view", "view", "purchase"]),
    "clicks": ("label", [0, 0, 1]),
}
SPLITS = {
    "kfold": {"method": "kfold", "folds": 2},
    "held_out_users": {"method": "held_out_users", "share": 0.3},
    "cold_users": {"method": "cold_users", "share": 0.3},
    "cold_items": {"method": "cold_items", "share": 0.3},
    "temporal_share": {"method": "temporal", "share": 0.2},
    "temporal_date": {"method": "temporal", "date": "2024-01-09"},
    "windows": {"method": "temporal", "windows": 2, "days": 1, "end": "2024-01-10"},
    "given": {"method": "given", "train": "train.csv", "test": "test.csv"},
}
FILTERS = {
    "none": {},
    "minimums": {"min_user": 3, "min_item": 3},
    "min_rating": {"min_rating": MIN_RATING},
}
CANDIDATES = {
    "items": {"items": "stock.txt"},
    "sample": {"sample": NEGATIVE_COUNT},
    "file": {"file": "negatives.txt"},
}


def generate_noise(case, rng):
    row_count = USER_COUNT * ROWS_PER_USER
    rows = pd.DataFrame(
        {"user": rng.choice(USERS, row_count), "item": rng.choice(ITEMS, row_count)}
    )
    # Ids with one row, for `filter` to drop. Rare items that stayed would not be uniform.
    rare_ids = [f"rare{index}" for index in range(RARE_ID_COUNT)]
    rows.loc[: RARE_ID_COUNT - 1, "user"] = rare_ids
    if case["filter"] == "minimums":
        rows.loc[row_count - RARE_ID_COUNT :, "item"] = rare_ids
    unit = DAY if case["time_unit"] == "day" else 1
    rows["time"] = rng.integers(START, END, row_count) // unit * unit
    column, values = OUTCOMES[case["data"]]
    rows[column] = rng.choice(values, row_count)
    if case["data"] == "events":
        rows["quantity"] = 1
    if case["duplicates"]:
        rows = pd.concat([rows, rows.sample(frac=0.2, random_state=rng)], ignore_index=True)
    return rows


def write_other_inputs(case, rows, rng):
    """Write the side tables and the files of candidates."""
    pd.DataFrame({"user": USERS, "club": rng.choice([*"abc"], USER_COUNT)}).to_csv(
        "users.csv", index=False
    )
    pd.DataFrame({"item": ITEMS, "genre": rng.choice([*"abcde"], ITEM_COUNT)}).to_csv(
        "items.csv", index=False
    )
    np.savetxt("stock.txt", IN_STOCK, "%s")
    with Path("negatives.txt").open("w") as file:
        for user, items in rows.groupby("user")["item"]:
            # As in published files, a user's own items are omitted, unless repeats are to count.
            population = ITEMS if case["repeat_items"] is True else sorted({*ITEMS} - {*items})
            print(user, *rng.choice(population, NEGATIVE_COUNT, replace=False), file=file)


def write_experiment(case, rows):
    """Write the rows, and return the experiment's keys other than its models and metrics."""
    dataset = {"users": "users.csv", "items": "items.csv"}
    if case["data"] == "clicks":
        dataset["columns"] = {"label": "label"}
    if case["split"] == "given":
        rows[rows["time"] < TEST_START].to_csv("train.csv", index=False)
        rows[rows["time"] >= TEST_START].to_csv("test.csv", index=False)
    else:
        rows.to_csv("rows.csv", index=False)
        dataset["path"] = "rows.csv"
    keys = {"dataset": dataset, "filter": FILTERS[case["filter"]]}
    keys |= {name: case[name] for name in ("repeat_items", "refit")}
    if case["split"] != "default":
        keys["split"] = SPLITS.get(case["split"], case["split"])
    if case["candidates"] != "all":
        keys["candidates"] = CANDIDATES[case["candidates"]]
    return keys


def change_test_rows(case, rows, is_test, rng):
    """Change all that the split does not depend on, in the test rows and after the last window."""
    rows = rows.copy()
    column, values = OUTCOMES[case["data"]]
    if case["filter"] == "min_rating":
        values = [value for value in values if value >= MIN_RATING]
    # Under a split by time, the event types decide which rows are duplicates or last targets.
    if case["data"] != "events" or is_random_split(case):
        rows.loc[is_test, column] = rng.choice(values, is_test.sum())
    else:
        rows.loc[is_test, "quantity"] += 1
    if case["split"] == "windows":
        is_later = rows["time"] >= WINDOWS_END
        rows.loc[is_later, ["user", "item"]] = "later-" + rows.loc[is_later, ["user", "item"]]
    # Hashes of the ids decide a random split, and which of a day's rows is the last.
    has_ties = case["split"] == "leave_one_out" and case["time_unit"] == "day"
    if is_random_split(case) or has_ties or case["data"] == "clicks":
        return rows
    # These splits take the k-core of all rows, which would drop new ids.
    takes_new_ids = case["filter"] != "minimums" or case["split"] not in (
        *PER_USER_TIME_SPLITS,
        "given",
    )
    new_items = [*rng.permutation(ITEMS)]
    if takes_new_ids:
        new_items[:10] = [f"new{index}" for index in range(10)]
    rows.loc[is_test, "item"] = rows.loc[is_test, "item"].replace(ITEMS, new_items)
    if takes_new_ids and case["split"] not in PER_USER_TIME_SPLITS and case["candidates"] != "file":
        is_renamed = is_test & rows["user"].isin(USERS[:60])
        rows.loc[is_renamed, "user"] = "new-" + rows.loc[is_renamed, "user"]
    return rows
