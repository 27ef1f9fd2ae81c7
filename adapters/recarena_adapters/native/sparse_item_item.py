from typing import Any

import numpy as np

from recarena_adapters import ItemItemAdapter
from recarena_adapters._numerics.warmup import warm_up_kernels


class SparseItemItem(ItemItemAdapter):
    """An item-item model with sparse similarities, scored by the `score_product` kernel."""

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls())

    def score(self, users: np.ndarray) -> Any:
        from recarena_adapters._numerics.sparse import score_product

        return score_product(self._history[users], self._similarity)
