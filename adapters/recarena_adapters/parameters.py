"""A model's parameters, each declared once: type, default and search space."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar, cast, get_origin

T = TypeVar("T")


@dataclass(frozen=True)
class Range:
    """A search space of numbers, which are integers for an `int` parameter.

    Parameters
    ----------
    low, high : float
        The bounds, both inclusive.
    log : bool
        Whether to search on a log scale.

    Examples
    --------
    >>> Range(8, 256, log=True)
    Range(low=8, high=256, log=True)
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError(f"{self}: low must not exceed high, and be above 0 on a log scale")


@dataclass(frozen=True)
class Epochs(Range):
    """A number of epochs that early stopping chooses, for a model that calls `end_epoch`.

    Parameters
    ----------
    low, high : int
        The first epoch at which the model is validated, and the maximum number of epochs.

    Examples
    --------
    >>> from recarena_adapters import Adapter
    >>> class Mine(Adapter):
    ...     epochs: int = param(20, Epochs(2, 200))
    ...
    ...     def fit(self, train):
    ...         for _ in range(self.epochs):
    ...             ...  # one pass over the training rows
    ...             self.end_epoch()
    """

    log: bool = True


@dataclass(frozen=True, init=False)
class Choice:
    """A search space of listed values.

    Parameters
    ----------
    *values
        Numbers, text, None or lists of them.

    Examples
    --------
    >>> Choice("cosine", "bm25").values
    ('cosine', 'bm25')
    """

    values: tuple[Any, ...]

    def __init__(self, *values: Any) -> None:
        if not values:
            raise ValueError("a Choice needs at least one value")
        object.__setattr__(self, "values", values)


@dataclass(frozen=True)
class Parameter:
    """A parameter's declaration. `param` documents the fields."""

    default: Any
    search: Range | Choice | None = None
    at_least: float | None = None
    departure: str = ""
    when: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    annotation: Any = Any
    pattern: str = ""
    keys: Sequence[str] | None = None

    @property
    def declared_values(self) -> tuple[Any, ...]:
        """The bounds of a `Range`, or the values of a `Choice`."""
        if isinstance(self.search, Range):
            return self.search.low, self.search.high
        return self.search.values if self.search else ()


def param(
    default: T,
    search: Range | Choice | None = None,
    *,
    at_least: float | None = 0,
    departure: str = "",
    when: Mapping[str, Any] = {},
    pattern: str = "",
    keys: Sequence[str] | None = None,
) -> T:
    """Declare a parameter with a search space, or with limits on its values.

    Parameters
    ----------
    default
        The value that is used without tuning.
    search : Range, Choice or Epochs, optional
        The values that tuning tries. Without it, the parameter is not tuned. A search may go
        beyond a `Range` whose best value is at a bound, but not below `at_least` or up across 1.
    at_least : float or None
        The lower bound, which is checked before any fit. The default of 0 does not apply if
        `default` or the search space is negative.
    departure : str
        How and why the default differs from the library's own, for the report.
    when : mapping
        The settings under which the model reads this parameter, such as
        ``{"opt": ("sgd", "adagrad")}``. Under other settings it is not tuned.
    pattern : str
        A regular expression that a text value must match in full.
    keys : sequence of str, optional
        The only keys that a mapping may have, such as the options that a library reads.
        ``"a.b"`` allows the key ``b`` in the mapping under ``a``.

    Examples
    --------
    >>> from recarena_adapters import Adapter
    >>> class Mine(Adapter):
    ...     factors: int = param(64, Range(8, 256, log=True), at_least=1)
    >>> Mine().factors, Mine(factors=8).factors
    (64, 8)
    """
    conditions = {name: v if isinstance(v, tuple) else (v,) for name, v in when.items()}
    parameter = Parameter(
        default, search, at_least, departure, conditions, pattern=pattern, keys=keys
    )
    numbers = (v for v in (default, *parameter.declared_values) if isinstance(v, int | float))
    if at_least == 0 and any(number < 0 for number in numbers):
        parameter = replace(parameter, at_least=None)
    return cast(T, parameter)


def collect_declared_parameters(cls: type) -> dict[str, Parameter]:
    """Find the parameters that `cls` itself declares, by a public annotation or by `param`."""
    parameters = {}
    annotations = inspect.get_annotations(cls)
    for name, value in vars(cls).items():
        uses_param = isinstance(value, Parameter)
        if not uses_param and (name.startswith("_") or name not in annotations):
            continue
        parameter = value if uses_param else Parameter(value)
        annotation = annotations.get(name) or _infer_type(parameter)
        if isinstance(annotation, str):
            annotation = eval(annotation, vars(sys.modules[cls.__module__]))
        if uses_param or ClassVar not in (annotation, get_origin(annotation)):
            parameters[name] = replace(parameter, annotation=annotation)
    return parameters


def _infer_type(parameter: Parameter) -> Any:
    value_types = set(map(type, (parameter.default, *parameter.declared_values)))
    if value_types == {int, float}:
        return float
    return value_types.pop() if len(value_types) == 1 else Any


def find_epoch_parameters(parameters: Mapping[str, Parameter]) -> list[str]:
    """List the names of the parameters whose search space is `Epochs`."""
    return [name for name, parameter in parameters.items() if isinstance(parameter.search, Epochs)]
