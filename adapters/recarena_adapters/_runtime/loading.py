"""A reference to a class that any interpreter can load."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

PACKAGE_ROOT = Path(__file__).parent.parent


class ClassRef(NamedTuple):
    root: str  # a top-level package's directory, or a Python file
    module: str  # the dotted name; empty for a standalone file, which may import its siblings
    name: str

    @property
    def built_in(self) -> bool:
        return Path(self.root) == PACKAGE_ROOT

    def load(self) -> Any:
        root = Path(self.root)
        module = _import_from(root, self.module) if self.module else _run_file(root)
        return getattr(module, self.name)

    def format_load_error(self, error: Exception) -> str:
        """Format an `error` that `load` raised, with its line number in the user's file."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.startswith(self.root)]
        if isinstance(error, AttributeError) and not lines:
            return f"it defines no class {self.name}"
        reason = f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
        if isinstance(error, ModuleNotFoundError) and error.name and not self.module:
            return f"{reason}, and no {error.name.replace('.', '/')}.py is beside it"
        return reason


def _import_from(root: Path, module: str) -> ModuleType:
    """Import `module` from the package `root`, without adding its parent to `sys.path`."""
    top = module.partition(".")[0]
    if top not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            top, root / "__init__.py" if root.is_dir() else root
        )
        assert spec and spec.loader
        sys.modules[top] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[top])
    return importlib.import_module(module)


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module named by its content, so that `cornac.py` does not shadow Cornac."""
    source = path.read_bytes()
    name = f"plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
