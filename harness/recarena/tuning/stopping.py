"""When to validate an iterative model, and when to stop it."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from recarena_adapters import Epochs

CHECKPOINT_GROWTH = 1.3  # the ratio of consecutive checkpoints, since validation takes time too
MIN_RELATIVE_GAIN = 0.003  # per doubling of the epochs


def list_checkpoints(epochs: Epochs, default: object) -> tuple[int, ...]:
    """List the epochs below `epochs.high` at which to validate, including `default` if in range."""
    checkpoints = set()
    epoch = int(epochs.low)
    while epoch < epochs.high:
        checkpoints.add(epoch)
        epoch = max(round(epoch * CHECKPOINT_GROWTH), epoch + 1)
    if isinstance(default, int) and epochs.low <= default < epochs.high:
        checkpoints.add(default)
    return tuple(sorted(checkpoints))


def should_continue(
    epochs: Sequence[int], objective_values: Sequence[float], last_epoch: float, incumbent: float
) -> bool:
    """Whether to keep training, judging by the gain over the last doubling of the epochs.

    At that slope, one more doubling must beat this trial's best value by `MIN_RELATIVE_GAIN`, and
    `last_epoch` must beat `incumbent`, the best value of the earlier trials. Curves flatten against
    the logarithm of the epoch, so the extrapolation is optimistic.
    """
    half_index = bisect_right(epochs, epochs[-1] / 2) - 1
    if half_index < 0 or len(epochs) < 3:
        return True
    latest = objective_values[-1]
    slope = (latest - objective_values[half_index]) / math.log2(epochs[-1] / epochs[half_index])
    projected = latest + slope * math.log2(last_epoch / epochs[-1])
    best = max(objective_values)
    return latest + slope > best + MIN_RELATIVE_GAIN * abs(best) and projected > incumbent
