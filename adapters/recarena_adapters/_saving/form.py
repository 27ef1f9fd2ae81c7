"""The forms of a saved state, apart from the modules that import Numba."""

from typing import Literal

# What loading runs: only recarena's code, the adapter's too, or also whatever a pickle holds.
SavedForm = Literal["arrays", "code", "pickle"]
