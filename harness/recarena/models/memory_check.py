"""Skipping a model whose estimated memory use exceeds the limit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recarena.errors import InputError, ModelFailure
from recarena.execution.machine import MB
from recarena.models.registry import AdapterInfo
from recarena.protocol.filters import mask_k_core
from recarena_adapters import Size
from recarena_adapters.interface import TrainData

K_CORE_MINIMUMS = (
    2,
    3,
    5,
    10,
    20,
    50,
    100,
    200,
    500,
)  # values of `min_user` and `min_item` to suggest


def check_memory(
    adapter: AdapterInfo,
    params: Mapping[str, Any],
    sizes: Mapping[str, Size],
    train_data: Callable[[], TrainData],
    limit_mb: float,
) -> float:
    """Return the fit's estimated memory in MB.

    Above `limit_mb`, raise ModelFailure, and suggest the smallest k-core filter that would suffice.
    """
    try:
        model = adapter.describe(params, sizes)
    except InputError as error:  # a search may sample incompatible values
        raise ModelFailure("failed", str(error)) from None
    needed_bytes = model.memory_needed
    limit_bytes = limit_mb * MB
    if needed_bytes <= limit_bytes:
        return needed_bytes / MB
    reason = (
        f"it needs about {_format_bytes(needed_bytes)}, "
        f"over the limit of {_format_bytes(limit_bytes)}"
    )
    data = train_data()
    users, items = data.users, data.items
    is_model_input = data.mask_rows(model.learns_from)
    for minimum in K_CORE_MINIMUMS:
        is_in_core = mask_k_core(users, items, minimum, minimum)
        users, items, is_model_input = (
            users[is_in_core],
            items[is_in_core],
            is_model_input[is_in_core],
        )
        if not is_model_input.any():
            break
        size = Size(
            _count_distinct(users[is_model_input]),
            _count_distinct(items[is_model_input]),
            int(is_model_input.sum()),
        )
        # `filter` counts test rows too and so retains more than `size`: allow a factor of 2.
        if 2 * adapter.describe(params, {model.learns_from: size}).memory_needed <= limit_bytes:
            suggestion = f"filter: {{min_user: {minimum}, min_item: {minimum}}} would let it run"
            raise ModelFailure("skipped", f"{reason}; {suggestion}")
    raise ModelFailure("skipped", f"{reason}; raise limits.memory_mb, or use less data")


def _count_distinct(ids: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(ids)))


def _format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / MB:,.0f} MB"
