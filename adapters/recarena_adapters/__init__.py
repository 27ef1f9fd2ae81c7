"""All that a model needs to join a leaderboard. `Adapter`'s docstring is the manual."""

from recarena_adapters.base import Adapter, Build, ListRequest, ModelError, Size, Table, Unsuited
from recarena_adapters.data import Context, Features, Pairs, Sequences, Train, Weight
from recarena_adapters.factors import FactorAdapter, Factors
from recarena_adapters.item_item import ItemItemAdapter
from recarena_adapters.neural import TorchAdapter
from recarena_adapters.parameters import Choice, Epochs, Range, param

__all__ = [
    "Adapter",
    "Build",
    "Choice",
    "Context",
    "Epochs",
    "FactorAdapter",
    "Factors",
    "Features",
    "ItemItemAdapter",
    "ListRequest",
    "ModelError",
    "Pairs",
    "Range",
    "Sequences",
    "Size",
    "Table",
    "TorchAdapter",
    "Train",
    "Unsuited",
    "Weight",
    "param",
]
