"""Finding a user's adapter, metric or splitter: in a file, at an entry point, or in a notebook."""

import hashlib
import importlib.util
import inspect
import sys
from importlib.metadata import entry_points, version
from pathlib import Path

from recarena._utils.cache import get_cache_directory
from recarena._utils.files import atomic_write
from recarena.errors import InputError
from recarena_adapters.interface import ClassRef


def split_file_reference(reference: str) -> tuple[str, str] | None:
    """Split a reference such as `./mine.py:Mine` into its path and its class."""
    path, colon, name = reference.rpartition(":")
    return (path, name) if colon and path.endswith(".py") else None


def list_entry_point_names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def locate_class(reference: str, group: str) -> ClassRef | None:
    """Find a class in a file, or at an entry point of `group`, without importing it."""
    file_reference = split_file_reference(reference)
    if file_reference:
        file_path, class_name = file_reference
        path = Path(file_path).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        return ClassRef(str(path), "", class_name)
    if reference.endswith(".py"):
        raise InputError(f"name the class too, as in {reference}:Mine")
    for entry_point in entry_points(group=group, name=reference):
        package_spec = importlib.util.find_spec(entry_point.module.partition(".")[0])
        if package_spec is None or package_spec.origin is None:
            raise InputError(
                f"cannot import {entry_point.module}, the module of the entry point {reference}"
            )
        origin = Path(package_spec.origin)
        root = origin.parent if package_spec.submodule_search_locations else origin
        return ClassRef(str(root), entry_point.module, entry_point.attr)
    return None


def load_subclass[T](ref: ClassRef, base: type[T]) -> type[T]:
    """Import a subclass of `base`, then remove the sibling modules it imported from `sys.modules`.

    Otherwise a plugin in another directory that imports `config` would get this one's `config.py`.
    """
    original_modules = set(sys.modules)
    original_path = list(sys.path)
    try:
        cls = ref.load()
    except Exception as error:
        raise InputError(
            f"cannot load {ref.name} from {ref.root}: {ref.format_load_error(error)}"
        ) from None
    finally:
        sys.path[:] = original_path
        if not ref.module:  # a file, not an installed package
            for name in sys.modules.keys() - original_modules:
                sibling = Path(ref.root).with_name(name.partition(".")[0])
                if str(getattr(sys.modules[name], "__file__", "")).startswith(str(sibling)):
                    del sys.modules[name]
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{ref.name} is not a subclass of recarena.{base.__name__}")
    return cls


def get_pickle_requirement() -> str:
    """Return the requirement that another environment needs to load a pickled class."""
    return f"cloudpickle=={version('cloudpickle')}"


def write_class_module(cls: type) -> str:
    """Pickle `cls`, such as a notebook's class, to a module in the cache; return `PATH:NAME`."""
    import cloudpickle

    module = inspect.getmodule(cls)
    if module and module.__name__.partition(".")[0] not in ("recarena", "recarena_adapters"):
        cloudpickle.register_pickle_by_value(module)  # a worker may be unable to import it
    try:
        pickled = cloudpickle.dumps(cls)
    except Exception as error:
        raise InputError(f"{cls.__name__} cannot be sent to a worker: {error}") from None
    finally:
        if module and module.__name__ in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.unregister_pickle_by_value(module)
    source = (
        f"import pickle, sys\nsys.path.append({str(Path.cwd())!r})\n"
        f"{cls.__name__} = pickle.loads({pickled!r})\n"
    ).encode()
    path = get_cache_directory("classes") / f"{hashlib.sha256(source).hexdigest()[:16]}.py"
    if not path.exists():
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(source)
    return f"{path}:{cls.__name__}"
