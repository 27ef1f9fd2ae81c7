"""A file of served lists: list selection, user filtering and item exclusion."""

import pandas as pd
import pytest

from recarena import InputError
from recarena.report.sections.verdict import build_verdict

START = pd.Timestamp("2024-01-01")
DAY = pd.Timedelta(days=1)
CUTOFF = START + 7 * DAY
USERS = [f"u{index}" for index in range(40)]
PRODUCTION = {"outputs": "lists.csv", "name": "production"}


@pytest.fixture
def run_shop(project):
    """User n has bought item n and the bestseller, and after the cutoff buys item n + 1."""
    rows = []
    for index, user in enumerate(USERS):
        rows += [(user, "bestseller", START), (user, f"i{index}", START + DAY)]
        rows.append((user, f"i{(index + 1) % 40}", CUTOFF + pd.Timedelta(hours=9)))
    pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv("log.csv", index=False)
    split = {"method": "temporal", "date": "2024-01-08"}
    defaults = {"dataset": "log.csv", "split": split, "metrics": ["mrr@3"], "models": [PRODUCTION]}
    return lambda **keys: project.run(**defaults | keys)


def build_lists(served_at, items, users=USERS):
    """In `items`, "target" is the user's next purchase and "seen" is their earlier one."""
    rows = []
    for user in users:
        index = USERS.index(user)
        names = {"target": f"i{(index + 1) % 40}", "seen": f"i{index}"}
        rows += [(user, names.get(item, item), rank, served_at) for rank, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "rank", "served_at"])


def write_lists(*frames, time_column="served_at"):
    lists = pd.concat(frames).rename(columns={"served_at": time_column})
    lists.sample(frac=1, random_state=0).to_csv("lists.csv", index=False)


def get_score(results, model="production"):
    return results.leaderboard.set_index("model").at[model, "mrr@3"]


@pytest.mark.parametrize(
    ("served_at", "is_earlier"),
    [
        ("2024-01-07", True),
        ("2024-01-08", False),
        ("2024-01-08 00:00:00", False),
        ("2024-01-08 08:00:00", True),
        ("2024-01-08 08:59:59", True),
        ("2024-01-08 09:00:00", False),
        ("2024-01-09", False),
        ("2024-01-08T00:00:00+01:00", False),
        ("2024-01-08T00:00:00+05:30", False),
        ("2024-01-08T09:00:00+01:00", True),
    ],
)
def test_list_counts_only_if_known_to_precede_the_window(run_shop, served_at, is_earlier):
    write_lists(build_lists("2024-01-03", ["new", "target"]), build_lists(served_at, ["target"]))
    assert get_score(run_shop()) == (1 if is_earlier else 1 / 2)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_date_without_a_zone_may_be_in_the_zone_of_the_data(run_shop, suffix):
    """The first test event is at 23:00 on the 7th in Hawaii."""
    log = pd.read_csv("log.csv", parse_dates=["time"])
    log["time"] = log["time"].dt.tz_localize("UTC").dt.tz_convert("Pacific/Honolulu")
    getattr(log, f"to_{suffix[1:]}")(f"zoned{suffix}", index=False)
    write_lists(build_lists("2024-01-03", ["new", "target"]), build_lists("2024-01-07", ["target"]))
    assert get_score(run_shop(dataset=f"zoned{suffix}")) == 1 / 2


@pytest.mark.parametrize("name", ["run_date", "as_of"])
def test_time_column_is_found_under_other_names(run_shop, name):
    lists = build_lists("2024-01-03", ["new", "target"]), build_lists("2024-01-09", ["target"])
    write_lists(*lists, time_column=name)
    assert get_score(run_shop()) == 1 / 2


def test_models_are_compared_on_the_users_with_a_list(run_shop):
    write_lists(build_lists("2024-01-03", ["target"], USERS[:10]))
    results = run_shop(models=[PRODUCTION, "native.popular"])
    assert get_score(results) == 1
    assert results.manifest.folds[0].users_evaluated == 10
    assert "75% of the test rows were not scored, because their user has no" in build_verdict(
        results
    )


def test_files_without_a_common_user_are_refused(run_shop):
    write_lists(build_lists("2024-01-03", ["target"], USERS[:10]))
    build_lists("2024-01-03", ["target"], USERS[10:]).to_csv("other.csv", index=False)
    with pytest.raises(InputError, match="have no user in common"):
        run_shop(models=[PRODUCTION, {"outputs": "other.csv"}])


def test_excluded_items_are_counted_as_removed(project, run_shop):
    project.write_file("stock.txt", "\n".join(["new", *(f"i{index}" for index in range(40))]))
    write_lists(build_lists("2024-01-03", ["seen", "discontinued", "new", "target"]))
    results = run_shop(candidates={"items": "stock.txt"})
    assert get_score(results) == 1 / 2
    assert results.manifest.models[0].served == {
        "items removed as already had": 40,
        "items removed as no candidates": 40,
    }


def test_fallback_only_replaces_removed_items(run_shop):
    write_lists(build_lists("2024-01-03", ["seen", "bestseller"]))
    results = run_shop(models=[PRODUCTION, "native.popular"], metrics=["hit@2", "hit@30"])
    leaderboard = results.leaderboard.set_index("model")
    assert leaderboard.at["production", "hit@30"] == leaderboard.at["native.popular", "hit@2"] > 0
    assert leaderboard.at["production", "fallback_lists"] == 1


@pytest.mark.slow
def test_run_with_served_baseline_passes_verification(project, run_shop):
    write_lists(build_lists("2024-01-03", ["target"]))
    results = run_shop(models=[PRODUCTION, "native.popular"], baseline="production")
    assert results.leaderboard["beats_baseline"].tolist() == [pd.NA, False]
    assert "different" not in project.run_cli("verify", results.folder).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item\nu1,i1", "does not say when its lists were made"),
        ("user,item,week\nu1,i1,1\nu1,i2,2", "'week' may tell several lists apart"),
        ("user,item,rank,served_at\nu1,i1,1,2024-01-02\nu1,i2,1,2024-01-02", "two items at one"),
        ("user,item,served_at\nu1,i1,2024-01-08", "no test user has a list from before"),
    ],
)
def test_lists_of_unknown_or_later_times_are_refused(project, run_shop, text, message):
    project.write_file("lists.csv", text)
    with pytest.raises(InputError, match=message):
        run_shop()


def test_random_split_is_refused(run_shop):
    write_lists(build_lists("2024-01-03", ["target"]))
    with pytest.raises(InputError, match="needs a split at one time"):
        run_shop(split="holdout")


def test_missing_file_is_named(run_shop):
    with pytest.raises(InputError, match=r"lists\.csv: no such file"):
        run_shop()
