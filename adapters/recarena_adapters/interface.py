"""All that the harness imports from this package besides the adapter contract and `arrays`.

Importing this module does not import Numba, so that commands start quickly.
"""

from pathlib import Path
from typing import Any

from recarena_adapters._numerics.biases import fit_damped_biases
from recarena_adapters._ranking.query import Histories, MemberLists, PairQuery, Query, TopK
from recarena_adapters._ranking.reranker import RerankerExample
from recarena_adapters._ranking.train_data import SeenItems, TrainData
from recarena_adapters._runtime import download_model, embed, transport
from recarena_adapters._runtime.loading import PACKAGE_ROOT, ClassRef
from recarena_adapters._runtime.messages import FitInput, FitRequest
from recarena_adapters._runtime.metadata import decode_parameter
from recarena_adapters._runtime.serialization import hash_value, pack, unpack, write_file
from recarena_adapters._runtime.session import Session
from recarena_adapters._saving.form import SavedForm

__all__ = [
    "PACKAGE_ROOT", "ClassRef", "FitInput", "FitRequest", "Histories", "MemberLists", "PairQuery",
    "Query", "RerankerExample", "SavedForm", "SeenItems", "Session", "TopK", "TrainData",
    "decode_parameter", "download_model", "embed", "fill_in_order", "fit_damped_biases",
    "hash_value", "load_train_data", "pack", "transport", "unpack", "write_file",
]  # fmt: skip


def load_train_data(directory: Path) -> TrainData:
    """Map the training rows of the saved state in `directory`."""
    from recarena_adapters._saving import snapshot

    return snapshot.load_train_data(directory)


def fill_in_order(*arguments: Any) -> None:
    """Complete short lists as a model's fallback does. `topk.fill_in_order` has the arguments."""
    from recarena_adapters._ranking import topk

    topk.fill_in_order(*arguments)
