"""Event types, sessions and values."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import recarena
from recarena import InputError
from recarena.cli import app


def make_event_log(events, **columns):
    users = [f"u{n % 3}" for n in range(len(events))]
    items = [f"i{n}" for n in range(len(events))]
    return pd.DataFrame({"user": users, "item": items, "type": events} | columns)


@pytest.mark.parametrize(
    "names",
    [
        ["view", "addtocart", "transaction", "impression"],
        ["pv", "fav", "buy", "refund"],
        ["Page View", "add_to_cart", "Purchased", "remove_from_cart"],
    ],
)
def test_standard_event_names_get_default_weights(names):
    data = recarena.load(make_event_log(names))
    assert data.interactions["count"].tolist() == [1, 3, 10]
    assert data.interactions["target"].tolist() == [False, False, True]
    assert data.dropped[0].rows == 1
    assert data.spec.target == (names[2],)


@pytest.fixture
def custom_events_path(save):
    return save(make_event_log(["view", "view", "demo", "signed"]).to_csv(index=False))


def test_custom_event_names_require_events_option(custom_events_path):
    with pytest.raises(InputError, match=r"'view' \(2\), 'demo' \(1\), 'signed' \(1\).*--events"):
        recarena.load(custom_events_path)


def test_events_option_weights_custom_event_names(custom_events_path):
    events = {"Demo": 2, "signed": 5}
    data = recarena.load(custom_events_path, events=events, target=["demo", "signed"])
    assert data.interactions[["count", "target"]].to_numpy().tolist() == [[2, True], [5, True]]
    assert recarena.load(data.spec).interactions.equals(data.interactions)


def test_events_flag_sets_targets(custom_events_path):
    arguments = ["inspect", str(custom_events_path), "--events", "view=1,signed=4"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0
    assert "1 of 3 events are targets" in result.stdout


def test_weights_of_numeric_events_multiply_count():
    frame = make_event_log([1, 4, 4], quantity=[1, 2, 3])
    data = recarena.load(frame, columns={"event": "type"}, events={1: 1, 4: 5})
    assert data.interactions["count"].tolist() == [1, 10, 15]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "purchse"}, "did you mean 'purchase'"),
        ({"events": {"view": 1, "bye": 5}}, "no event of a type that counts as a hit"),
        ({"events": {"view": -1}}, "greater than or equal to 0"),
    ],
)
def test_invalid_event_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        recarena.load(make_event_log(["view", "purchase"]), **options)


def test_session_replaces_missing_user():
    frame = pd.DataFrame(
        {"user": [7, None, None, None], "visit": [1, 1, 7, None], "item": [*"abcd"]}
    )
    data = recarena.load(frame, columns={"session": "visit"})
    assert data.interactions["user"].tolist() == ["7", "session 1", "session 7"]
    assert [(step.reason, step.rows) for step in data.dropped] == [("no user", 1)]
    sessions_only = recarena.load(frame.drop(columns="user"), columns={"session": "visit"})
    assert len(sessions_only.user_ids) == 2


@pytest.mark.parametrize(("name", "values"), [("Unit price", [5, 0, 0]), ("total", [2.5, 0, 0])])
def test_only_unit_price_is_multiplied_by_count(name, values):
    frame = make_event_log(["x"] * 3, quantity=[2, 1, 1]).assign(**{name: [2.5, None, -1]})
    assert recarena.load(frame, columns={"value": name}).interactions["value"].tolist() == values


def test_zero_quantity_drops_only_target_events():
    data = recarena.load(make_event_log(["view", "purchase", "purchase"], quantity=[0, 2, 0]))
    assert data.interactions["count"].tolist() == [1, 20]


def test_session_column_is_inferred_if_users_are_missing():
    frame = make_event_log(["view", "purchase"], session_id=["s1", "s2"])
    assert recarena.load(frame).spec.columns.session is None
    users = recarena.load(frame.assign(user=[None, "u1"])).interactions["user"]
    assert users.tolist() == ["session s1", "u1"]


def load_with_neutral_column_name(values):
    return recarena.load(make_event_log(values).rename(columns={"type": "what"}))


def test_event_column_is_inferred_from_values():
    data = load_with_neutral_column_name(["order", "wishlist", "remove_from_cart"])
    assert data.interactions["count"].tolist() == [10, 3]


def test_product_categories_are_not_inferred_as_events():
    assert load_with_neutral_column_name(["bag", "shoes", "hat"]).spec.ignore == ("what",)


@pytest.mark.parametrize(
    "name", ["Lineitem price", "line_item_price", "LineUnitPrice", "online_price", "OfflinePrice"]
)
def test_unit_price_with_line_in_its_name_is_multiplied_by_the_count(name):
    frame = make_event_log(["x", "x"], quantity=[3, 6]).assign(**{name: [5, 11]})
    assert recarena.load(frame, columns={"value": name}).rows.values.tolist() == [15, 66]


@pytest.mark.parametrize(
    "name", ["Line price", "lineprice", "NetLinePrice", "orderline_price", "Lineitem total price"]
)
def test_line_total_is_not_multiplied_by_the_count(name):
    frame = make_event_log(["x", "x"], quantity=[3, 6]).assign(**{name: [15, 66]})
    assert recarena.load(frame, columns={"value": name}).rows.values.tolist() == [15, 66]


@pytest.mark.parametrize("role", ["event", "value", "time", "label"])
def test_named_column_that_is_empty_is_refused(role):
    with pytest.raises(InputError, match=f"the {role} column, 'type', is empty"):
        recarena.load(make_event_log(["", "", ""]), columns={role: "type"})


def test_events_only_in_dropped_rows_are_refused():
    with pytest.raises(InputError, match="'type' is empty in every row that has a user"):
        recarena.load(make_event_log(["", "view"], user=["u1", None]), columns={"event": "type"})


@pytest.mark.parametrize("name", ["unit_amount", "Cost per unit"])
def test_amount_per_unit_is_multiplied_by_the_count(name):
    frame = make_event_log(["x", "x"], quantity=[3, 6]).assign(**{name: [5, 11]})
    assert recarena.load(frame, columns={"value": name}).rows.values.tolist() == [15, 66]
