"""The base class of the models that use LightGBM."""

from functools import cached_property
from typing import Any, ClassVar

from recarena_adapters.base import Adapter, Build
from recarena_adapters.data import Train


class LightGBMAdapter(Adapter):
    """A model whose state is a booster, which is saved in LightGBM's text format."""

    requires = ("lightgbm==4.7.0",)
    build = Build(size="10 MB", mend="on macOS, LightGBM needs `brew install libomp`")
    imports = ("lightgbm",)
    _scores_need_library = True

    _trees = ""
    _state_attributes: ClassVar = {"trees": "_trees"}

    @cached_property
    def _booster(self) -> Any:
        from lightgbm import Booster

        return Booster(model_str=self._trees)

    @staticmethod
    def _build_base_options(train: Train) -> dict[str, Any]:
        """Return the LightGBM options that make a fit silent and deterministic."""
        options = {"seed": train.seed, "num_threads": train.threads, "verbosity": -1}
        return options | {"deterministic": True, "force_col_wise": True}
