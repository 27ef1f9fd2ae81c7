"""A search space as coordinates, in which each declared range runs from 0 to 1."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from recarena.models.params import Parameters, is_integer, is_read
from recarena_adapters import Choice, Epochs, Range
from recarena_adapters.parameters import Parameter

type Params = dict[str, Any]

SIGNIFICANT_DIGITS = 3  # easy to quote, and hides last-bit differences between processors
EDGE_TOLERANCE = 0.05  # a fraction of the declared range
MAX_WIDENING = 1.0  # at each end, as a multiple of the declared range's width
MAX_INTEGER_WIDENING = 0.4  # upwards, because a larger integer usually means a slower fit
INACTIVE_COORDINATE = 0.5  # for a parameter that the model ignores, given the other parameters


@dataclass(frozen=True)
class NumericAxis:
    """A numeric parameter, whose declared `range` maps to the coordinates 0 to 1."""

    range: Range
    is_integer: bool
    bounds: tuple[float, float]  # the lowest and highest value after widening

    @classmethod
    def with_widening(cls, declared: Range, parameter: Parameter) -> Self:
        """Build an axis that extends past `declared`, but not below `at_least` or across 0.

        A range that ends at 1 or less may be a fraction's, so it stays at most 1.
        """
        axis = cls(declared, is_integer(parameter), (declared.low, declared.high))
        floors = [parameter.at_least, 0, 1 if axis.is_integer else None]
        lower_bounds = [floor for floor in floors if floor is not None and floor <= declared.low]
        upper_bounds = [ceiling for ceiling in (0, 1) if ceiling >= declared.high]
        max_widening = MAX_INTEGER_WIDENING if axis.is_integer else MAX_WIDENING
        low = float(f"{axis._interpolate(-MAX_WIDENING):.6g}")
        high = float(f"{axis._interpolate(1 + max_widening):.6g}")
        bounds = max([low, *lower_bounds]), min([high, *upper_bounds])
        return cls(declared, axis.is_integer, bounds)

    @property
    def coordinate_bounds(self) -> tuple[float, float]:
        return self.to_coordinate(self.bounds[0]), self.to_coordinate(self.bounds[1])

    def to_coordinate(self, value: Any) -> float:
        """Map `value`, clipped to the range, to [0, 1], or None to `INACTIVE_COORDINATE`."""
        if not isinstance(value, int | float):  # a default of None
            return INACTIVE_COORDINATE
        low, high = self._scale(self.range.low), self._scale(self.range.high)
        return (self._scale(self._clip(value)) - low) / (high - low)

    def to_value(self, coordinate: float) -> float:
        unrounded = self._clip(self._interpolate(coordinate))
        if self.is_integer:
            return round(unrounded)
        # A narrow range, such as 0.99 to 0.9999, needs more digits to tell its values apart.
        width = self.range.high - self.range.low
        digits = SIGNIFICANT_DIGITS + int(math.log10(max(abs(unrounded), width) / width))
        is_zero = not self.range.log and abs(unrounded) < 1e-9 * width
        return float(self._clip(0 if is_zero else float(f"{unrounded:.{digits}g}")))

    def _clip(self, value: float) -> float:
        return min(max(value, self.bounds[0]), self.bounds[1])

    def _interpolate(self, coordinate: float) -> float:
        low, high = self._scale(self.range.low), self._scale(self.range.high)
        scaled = low + coordinate * (high - low)
        return math.exp(scaled) if self.range.log else scaled

    def _scale(self, value: float) -> float:
        return math.log(value) if self.range.log else value


@dataclass(frozen=True)
class ChoiceAxis:
    """A categorical parameter. Each value takes an equal interval of the coordinates 0 to 1."""

    values: tuple[Any, ...]
    coordinate_bounds = (0, 1)

    def to_coordinate(self, value: Any) -> float:
        return ((self.values.index(value) if value in self.values else 0) + 0.5) / len(self.values)

    def to_value(self, coordinate: float) -> Any:
        return self.values[min(max(int(coordinate * len(self.values)), 0), len(self.values) - 1)]


class SearchSpace:
    """The parameters that a search varies. Epochs have no axis, since early stopping sets them.

    `settings` has every parameter's fixed or default value. A parameter in `strict_names`
    never leaves its range in `searched`: the range is not widened, and the default is clipped.
    """

    def __init__(
        self,
        searched: Mapping[str, Range | Choice],
        parameters: Parameters,
        settings: Mapping[str, Any],
        strict_names: Collection[str] = (),
        is_valid: Callable[[Params], bool] = lambda _: True,
    ) -> None:
        self.settings = settings
        self.is_valid = is_valid
        self._parameters = parameters
        self.epochs: tuple[str, Epochs] | None = None
        self.axes: dict[str, NumericAxis | ChoiceAxis] = {}
        for name, domain in searched.items():
            if isinstance(domain, Epochs):
                default = settings[name] if name not in strict_names else None
                epoch_counts = [domain.low, domain.high, *([default] if default else [])]
                self.epochs = name, Epochs(min(epoch_counts), max(epoch_counts))
            elif isinstance(domain, Choice):
                self.axes[name] = ChoiceAxis(domain.values)
            elif domain.low == domain.high:
                self.axes[name] = ChoiceAxis((domain.low,))
            elif name in strict_names:
                bounds = (domain.low, domain.high)
                self.axes[name] = NumericAxis(domain, is_integer(parameters[name]), bounds)
            else:
                self.axes[name] = NumericAxis.with_widening(domain, parameters[name])
        default_values = {
            name: axis.to_value(axis.to_coordinate(settings[name]))
            if name in strict_names
            else settings[name]
            for name, axis in self.axes.items()
        }
        self.defaults = self._drop_inactive(default_values)
        self.is_choice = np.array([isinstance(a, ChoiceAxis) for a in self.axes.values()], bool)
        axis_bounds = [axis.coordinate_bounds for axis in self.axes.values()]
        self.coordinate_bounds = np.array(axis_bounds).reshape(-1, 2).T

    def iter_grid(self) -> Iterator[Params]:
        """Yield every point, if all the axes are choices."""
        choices = [axis.values for axis in self.axes.values() if isinstance(axis, ChoiceAxis)]
        if self.is_choice.all():
            for values in product(*choices):
                yield self._drop_inactive(dict(zip(self.axes, values, strict=True)))

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        return np.array(
            [
                axis.to_coordinate(params[name]) if name in params else INACTIVE_COORDINATE
                for name, axis in self.axes.items()
            ]
        )

    def decode(self, point: np.ndarray) -> Params:
        axes = zip(self.axes.items(), point.tolist(), strict=True)
        return self._drop_inactive(
            {name: axis.to_value(coordinate) for (name, axis), coordinate in axes}
        )

    def snap_to_grid(self, points: np.ndarray) -> np.ndarray:
        """Apply `encode(decode(point))` to each point, without rounding the numeric parameters."""
        points = points.clip(*self.coordinate_bounds)
        choice_counts = np.array([len(getattr(axis, "values", ())) for axis in self.axes.values()])
        choices = np.minimum(points * choice_counts, choice_counts - 1).astype(int)
        for combination in set(map(tuple, choices.tolist())):
            rows = (choices == combination).all(axis=1)
            params = self.decode(points[rows][0])
            is_discrete = self.is_choice | [name not in params for name in self.axes]
            points[rows] = np.where(is_discrete, self.encode(params), points[rows])
        return points

    def find_edge_params(
        self, best: Mapping[str, Any], trial_params: Iterable[Mapping[str, Any]]
    ) -> list[str]:
        """List the parameters whose `best` value is at an end of both its range and `trial_params`.

        A value of 0, 1 or `at_least` is excluded, because no value beyond it can be tried.
        """
        point = self.encode(best)
        points = np.array([self.encode(params) for params in trial_params])
        at_low = (point <= EDGE_TOLERANCE) & (point <= points.min(axis=0) + EDGE_TOLERANCE)
        at_high = (point >= 1 - EDGE_TOLERANCE) & (point >= points.max(axis=0) - EDGE_TOLERANCE)
        at_edge = (at_low | at_high) & ~self.is_choice
        names = [name for name, is_at_edge in zip(self.axes, at_edge, strict=True) if is_at_edge]
        if self.epochs and best.get(self.epochs[0]) == self.epochs[1].high:
            names.append(self.epochs[0])
        return [name for name in names if best[name] not in (0, 1, self._parameters[name].at_least)]

    def _drop_inactive(self, params: Params) -> Params:
        """Remove the parameters whose `when` condition the other parameters do not meet."""
        settings = {**self.settings, **params}
        return {
            name: value
            for name, value in params.items()
            if is_read(self._parameters[name], settings)
        }
