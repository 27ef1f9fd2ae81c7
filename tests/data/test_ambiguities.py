"""Ambiguous data is read correctly, or raises an error whose suggested option resolves it."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena import InputError


def make_log(**columns):
    rows = np.arange(len(next(iter(columns.values()))))
    return pd.DataFrame({"user": rows % 12, "item": rows // 3, **columns})


def get_load_error(source, **options):
    with pytest.raises(InputError) as error:
        recarena.load(source, **options)
    return str(error.value)


@pytest.mark.parametrize(
    "row",
    ["B00LJHMMY{item},A3778PE7XNZQU{user}", "043988634{item},AKM1MP6P0OYP{user}", "i{item},{user}"],
)
def test_item_ids_in_first_column_are_not_inferred_as_users(save, row):
    path = save("".join(row.format(item=n % 3, user=n) + ",5.0,1552963200\n" for n in range(9)))
    assert "--user COLUMN" in get_load_error(path)
    data = recarena.load(path, columns={"user": 1, "item": 0})
    assert (len(data.user_ids), len(data.item_ids)) == (9, 3)


def test_ratings_in_second_column_are_not_inferred_as_items(save):
    assert "--item" in get_load_error(
        save("".join(f"{n},{n % 5 + 1},2005-01-31\n" for n in range(200)))
    )


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("Y", "N"), (True, False), (1, 0)])
def test_negative_boolean_is_not_read_as_positive(yes, no):
    values = [yes, no, no, no] * 6
    assert recarena.load(make_log(liked=values)).rows.ratings.tolist() == [1, 0, 0, 0] * 6
    assert "--rating kept" in get_load_error(make_log(kept=values))


def test_boolean_word_among_ratings_is_refused():
    assert "'no': not a number" in get_load_error(make_log(rating=["4", "5", "no"]))


@pytest.mark.parametrize(
    ("name", "events"), [("event", ["vu", "achat"]), ("kind", ["view", "dislike"])]
)
def test_unknown_events_are_listed_with_counts(name, events):
    frame = make_log(**{name: [events[0]] * 5000 + [events[1]] + [events[0]] * 5000})
    assert f"{events[0]!r} (10,000), {events[1]!r} (1)" in get_load_error(frame)
    assert len(recarena.load(frame, ignore=name).rows) == 10_001
    weights = frame.assign(**{name: (frame[name] == events[0]) * 2})
    assert len(recarena.load(weights, columns={"count": name}).rows) == 10_000


def test_constant_event_column_is_not_ambiguous():
    assert len(recarena.load(make_log(country=["UK", "France"], event=["buy", "buy"])).rows) == 2


def test_reported_range_covers_entire_column(save):
    numbers = [2, 3] * 1500 + [58] + [1, 2] * 1500
    assert "1 to 58" in get_load_error(
        save("".join(f"{n % 9} {n} {v}\n" for n, v in enumerate(numbers)))
    )


def make_ambiguous_log():
    frame = make_log(a=[1, 20], b=[3, 4], c=[0.5, 7], date=["01/02/2024", "02/01/2024"])
    return frame.rename(columns={"item": "track_id"}).assign(artist_id=[5, 6])


def test_single_error_lists_all_ambiguities():
    _, item_line, numbers_line, date_line = get_load_error(make_ambiguous_log()).splitlines()
    assert "'track_id', 'artist_id'" in item_line
    assert "'a' (1 to 20), 'b' (3 to 4), 'c' (0.5 to 7)" in numbers_line
    assert "--ignore a --ignore b --ignore c" in numbers_line
    assert "--day-first" in date_line


def test_suggested_options_resolve_all_ambiguities():
    frame = make_ambiguous_log()
    options = {"columns": {"item": "track_id"}, "ignore": ["a", "b", "c"], "day_first": True}
    assert len(recarena.load(frame, **options).rows) == 2


def test_error_for_many_columns_is_short():
    assert len(get_load_error(make_log(**{f"x{n}": [1.5, n] for n in range(60)}))) < 600


@pytest.mark.parametrize(
    ("sentinel", "sentinel_count", "scale"),
    [(0, 100, range(1, 6)), (-1, 25, range(1, 6)), (-1, 30, range(10))],
)
def test_possible_sentinel_requires_unrated_option(sentinel, sentinel_count, scale):
    frame = make_log(rating=[sentinel] * sentinel_count + [*scale] * (100 // len(scale)))
    assert f"--unrated {sentinel})" in get_load_error(frame)
    assert np.isnan(recarena.load(frame, unrated=sentinel).rows.ratings).sum() == sentinel_count
    assert recarena.load(frame, unrated="none").rows.ratings.min() == sentinel


@pytest.mark.parametrize(
    "ratings",
    [
        [*range(6)],
        [0] * 4 + [1] * 3 + [2, 2, 3, 4, 5],
        [0, 0, 0, *range(1, 11), *[8, 9, 10] * 5],
        [-2, -1, 1, 2],
        [-1, -1, 0, 1, 2],
        [-1, 1],
        [0, 0, 0, 1],
        [*np.linspace(-10, 10, 41)],
    ],
)
def test_real_scales_with_zeros_or_negatives_load(ratings):
    assert recarena.load(make_log(rating=ratings * 30)).rows.ratings.tolist() == ratings * 30


@pytest.mark.parametrize("ratings", [[1, 1, 1], [5.0, 5.0, None]])
def test_constant_ratings_are_implicit_feedback(save, ratings):
    data = recarena.load(save(make_log(rating=ratings).to_csv(index=False)))
    assert data.rows.ratings is None
    assert recarena.load(data.spec).rows.ratings is None
