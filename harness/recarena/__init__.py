"""Fair, fast and reproducible leaderboards for recommender systems.

`load` reads data, `model` fits one recommender, `load_model` reads a saved one, and `run` compares
many. A model of your own subclasses `recarena_adapters.Adapter`; a metric, `Metric`; and a split,
`Splitter`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recarena.api.model import Model, load_model, model
    from recarena.api.results import Results, Study
    from recarena.api.run import run
    from recarena.data.dataset import Dataset
    from recarena.data.loading import load
    from recarena.errors import InputError, ModelFailure
    from recarena.metrics.base import Metric, Predictions, Rankings
    from recarena.protocol.splitting import Partition, Splitter

__all__ = [
    "Dataset", "InputError", "Metric", "Model", "ModelFailure", "Partition", "Predictions",
    "Rankings", "Results", "Splitter", "Study", "load", "load_model", "model", "run",
]  # fmt: skip

# Imported on first use, so that the command line starts without pandas.
_MODULES = (
    "errors", "data.dataset", "data.loading", "protocol.splitting", "metrics.base", "api.model",
    "api.results", "api.run",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("recarena")
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"recarena.{module}"), name, None):
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'recarena' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
