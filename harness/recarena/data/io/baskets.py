"""Read users' baskets from the JSON format of next-basket recommendation papers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from recarena.data.io.table import Table, build_table_from_frame
from recarena.errors import InputError

PADDING_BASKET = [-1]


def read_baskets(source: str, data: bytes) -> Table:
    """Read `{"user": [[item, ...], ...]}`, where each user's baskets are oldest first."""
    try:
        baskets_by_user = TypeAdapter(dict[str, list[list[int | str]]]).validate_json(data)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = f" at user {first_error['loc'][0]!r}" if first_error["loc"] else ""
        raise InputError(
            f'{source}: the baskets layout needs JSON such as {{"ann": [[1, 2], [3]]}}; '
            f"{first_error['msg']}{location}"
        ) from None
    baskets = [
        (user, basket)
        for user, user_baskets in baskets_by_user.items()
        for basket in user_baskets
        if basket != PADDING_BASKET
    ]
    rows = [(user, str(item)) for user, basket in baskets for item in basket]
    basket_indices = np.repeat(
        np.arange(float(len(baskets))), [len(basket) for _, basket in baskets]
    )
    return replace(
        build_table_from_frame(pd.DataFrame(rows, columns=["user", "item"]), source),
        baskets=basket_indices,
    )
