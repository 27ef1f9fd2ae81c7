"""Starting points for the built-in models' searches, learnt by `benchmarks/learn_starts.py`.

`starts.json` has, for each model and kind of metric, the best parameters on each of several data
sets, and the exponent of the row count by which some parameters scale.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from recarena.tuning.space import NumericAxis, Params, SearchSpace
from recarena_adapters import Size

STARTS_PATH = Path(__file__).with_name("starts.json")


def list_starting_points(model: str, kind: str, size: Size, space: SearchSpace) -> list[Params]:
    """List a model's starting points for data of this size, the most promising first.

    `kind` is "top-k", "ratings" or "clicks".
    """
    entry = _load_starts().get(f"{model} {kind}")
    return [*transfer_params(entry, size, space)] if entry else []


def transfer_params(entry: Mapping[str, Any], size: Size, space: SearchSpace) -> Iterator[Params]:
    """Yield each data set's best parameters scaled to `size`, nearest data set size first."""

    def compute_log_ratios(point: Mapping[str, Any]) -> np.ndarray:
        return np.log(np.maximum(astuple(size), 1) / point["size"])

    is_integer = [isinstance(axis, NumericAxis) and axis.is_integer for axis in space.axes.values()]
    for best in sorted(
        entry["points"], key=lambda point: np.linalg.norm(compute_log_ratios(point))
    ):
        params = dict(best["params"])
        row_ratio = float(np.exp(compute_log_ratios(best)[-1]))
        for name in params.keys() & entry["powers"].keys():
            params[name] *= row_ratio ** entry["powers"][name]
        # Cap integers at their declared range: larger ones are slow, so leave them to the sampler.
        point = space.encode(params)
        yield space.decode(np.where(is_integer, point.clip(max=1), point))


@cache
def _load_starts() -> dict[str, Any]:
    return json.loads(STARTS_PATH.read_bytes())
