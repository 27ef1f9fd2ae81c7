"""On import, makes Numba recompile a kernel whose cached files are damaged, instead of failing."""

from collections.abc import Callable
from typing import Any

from numba.core.caching import IndexDataCacheFile


def _ignore_read_errors(
    read: Callable[..., Any], make_empty: Callable[[], Any]
) -> Callable[..., Any]:
    """Wrap `read` to return `make_empty()`, a cache miss, if it raises."""

    def read_or_miss(*arguments: Any) -> Any:
        try:
            return read(*arguments)
        except Exception:  # unpickling damaged bytes can raise nearly anything
            return make_empty()

    return read_or_miss


for _name, _make_empty in (("_load_index", dict), ("_load_data", type(None))):
    setattr(
        IndexDataCacheFile,
        _name,
        _ignore_read_errors(getattr(IndexDataCacheFile, _name), _make_empty),
    )
