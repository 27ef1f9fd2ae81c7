"""Amounts of money in numeric columns."""

import pandas as pd
import pytest

import recarena
from recarena import InputError


def make_orders(**columns):
    row_count = len(next(iter(columns.values())))
    return pd.DataFrame({"user": "u", "item": range(row_count), **columns})


@pytest.mark.parametrize(
    "prices",
    [
        ["$20.50", "$1,234.00"],
        ["20,50 €", "1.234,00\N{NO-BREAK SPACE}€"],
        ["R$ 20,50", "R$ 1 234,00"],
        ["£20.50", "1234"],
        ["USD 20.50", "1234 USD"],
    ],
)
def test_value_with_a_currency_sign_is_a_number(save, prices):
    path = save(make_orders(price=prices).to_csv(index=False))
    assert recarena.load(path, columns={"value": "price"}).rows.values.tolist() == [20.5, 1234]


def test_count_with_a_currency_sign_is_a_number():
    data = recarena.load(make_orders(spent=["$20.50", "$3"]), columns={"count": "spent"})
    assert data.rows.counts.tolist() == [20.5, 3]


def test_context_with_currency_sign_parses_negative_amounts():
    frame = make_orders(rating=[1, 2, 3, 4], price=["$2.50", "-$1.50", "$-3.00", "($4.25)"])
    prices = recarena.load(frame, context="price").interactions["price"]
    assert prices.tolist() == [2.5, -1.5, -3, -4.25]


def test_only_attributes_in_one_currency_are_numeric():
    items = pd.DataFrame(
        {"item": [0, 1], "price": ["$9.99", "$5"], "tier": ["$", "$$"], "fee": ["$1", "€1"]}
    )
    table = recarena.load(make_orders(rating=[1, 2]), items=items).item_table
    assert table.kinds == {"price": "numeric", "tier": "categorical", "fee": "categorical"}
    assert table.frame["price"].tolist() == [9.99, 5]


def test_mixed_currencies_are_refused():
    with pytest.raises(InputError, match=r"'price' has amounts in several currencies \(\$, ¥\)"):
        recarena.load(make_orders(price=["$20.50", "¥2000"]), columns={"value": "price"})


def test_unused_amounts_are_not_ambiguous():
    assert recarena.load(make_orders(spent=["$20.50", "$3"])).spec.ignore == ("spent",)


def test_skipping_is_not_advised_if_most_rows_are_unreadable():
    with pytest.raises(InputError, match="not a number") as error:
        recarena.load(make_orders(price=["low", "high", "3"]), columns={"value": "price"})
    assert "skip" not in str(error.value)


def test_ignoring_a_named_column_is_advised_as_a_replacement():
    with pytest.raises(InputError, match=r"replace .*--value price\) with .*--ignore price"):
        recarena.load(make_orders(price=["low", "high"]), columns={"value": "price"})
