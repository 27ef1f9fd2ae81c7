"""A saved model's directory: `model.json`, and the one state directory that it names.

A save writes a new state directory and then replaces `model.json`, so it is atomic. It then deletes
the old state directory, so a loaded model must not depend on any path in it.
"""

import json
import shutil
import tempfile
import uuid
from contextlib import closing
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from recarena._utils.files import atomic_write, lock_directory
from recarena.errors import InputError, ModelFailure
from recarena.execution.environments import make_environment_spec, resolve_environment
from recarena.execution.processes.pool import get_shared_pool
from recarena.execution.session import LocalSession, ModelSession, WorkerSession
from recarena.execution.sources import read_source
from recarena.models import registry
from recarena.protocol.context import ContextEncoder
from recarena.serving.context import deserialize_fields, serialize_fields
from recarena.serving.fitted import AdapterCode, FittedModel, ListOptions
from recarena.serving.id_mapping import IdMapping
from recarena.serving.saved_index import FORMAT, STATE_PREFIX, SavedCode, SavedIndex, migrate_index
from recarena_adapters.interface import ClassRef, SavedForm, Session, load_train_data

INDEX_FILE = "model.json"
STATE_PATTERN = STATE_PREFIX + "[0-9a-f]" * 12
CHECKED_USERS = 20


def save(model: FittedModel, directory: Path) -> None:
    """Save a model, replacing any that is in `directory`."""
    check_directory(directory)
    with lock_directory(directory):
        _replace_model(model, directory)


def check_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is absent, empty or a saved model."""
    if directory.exists() and not (
        directory.is_dir() and all(map(_is_model_file, directory.iterdir()))
    ):
        raise InputError(
            f"{directory} holds something other than a saved model; choose another folder"
        )


def load(directory: Path, trust: bool) -> FittedModel:
    """Load a model, starting again if another process replaces it in the meantime."""
    while True:
        index_bytes = _read_index_bytes(directory)
        try:
            return _load_once(directory, trust)
        except InputError, ModelFailure, OSError:
            if _read_index_bytes(directory) == index_bytes:  # each save changes the index
                raise


def _is_model_file(path: Path) -> bool:
    if path.name == INDEX_FILE:  # a name that other tools use too
        return any(path.parent.glob(STATE_PATTERN))
    return path.match(STATE_PATTERN) or path.name.startswith(".")


def _replace_model(model: FittedModel, directory: Path) -> None:
    state_directory = directory.absolute() / f"{STATE_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        state_directory.mkdir(parents=True)
        index = _write_state(model, state_directory)
        with atomic_write(directory / INDEX_FILE) as temporary_path:
            temporary_path.write_text(index.model_dump_json(indent=1) + "\n", "utf-8")
    except BaseException:
        shutil.rmtree(state_directory, ignore_errors=True)
        raise
    for path in directory.glob(STATE_PATTERN):
        if path.name != state_directory.name:
            shutil.rmtree(path, ignore_errors=True)


def _write_state(model: FittedModel, state_directory: Path) -> SavedIndex:
    result = model.session.call(Session.save, str(state_directory))
    if result.form is None:
        raise ModelFailure("failed", f"it could not be saved: {result.error}")
    ids = {
        "users": model.users.to_json(),
        "items": model.items.to_json(),
        "context": serialize_fields(model.context.fields),
    }
    (state_directory / "ids.json").write_text(json.dumps(ids))
    code = _write_code(model, result.form, state_directory)
    for member_index, member in enumerate(model.members.values()):
        _replace_model(member, state_directory / f"member-{member_index}")
    paths = (path for path in sorted(state_directory.rglob("*")) if path.is_file())
    index = SavedIndex(
        recarena=version("recarena"),
        model=model.metadata,
        protocol=model.protocol,
        form=result.form,
        code=code,
        directory=state_directory.name,
        sizes={str(path.relative_to(state_directory)): path.stat().st_size for path in paths},
        members=[*model.members],
    )
    if result.form != "arrays":
        _check_in_new_process(model, state_directory, index)
    return index


def _write_code(model: FittedModel, form: SavedForm, state_directory: Path) -> SavedCode | None:
    """Copy a user's adapter. If its state is arrays alone, only a refit needs the copy."""
    if model.metadata.name in registry.CLASSES:
        return None
    try:
        ref, requires = model.locate_code()
        files = read_source(ref).user_files
    except InputError, OSError:
        if form == "arrays":
            return None
        raise
    for name, source in files.items():
        path = state_directory / "code" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    root = f"code/{Path(ref.root).name}"
    return SavedCode(root=root, module=ref.module, name=ref.name, requires=requires)


def _check_in_new_process(model: FittedModel, state_directory: Path, index: SavedIndex) -> None:
    """An adapter may keep state in a global or a file, which only another process would miss."""
    users = model.users.text[:CHECKED_USERS]
    options = ListOptions(k=10)
    with closing(_open_state(state_directory, index, trust=True)) as loaded:
        if not loaded.recommend(users, options).equals(model.recommend(users, options)):
            raise ModelFailure(
                "failed", "its recommendations differ after reloading; keep its state in `self`"
            )


def _read_index_bytes(directory: Path) -> bytes | None:
    try:
        return (directory / INDEX_FILE).read_bytes()
    except OSError:
        return None


def _load_once(directory: Path, trust: bool) -> FittedModel:
    try:
        content = json.loads((directory / INDEX_FILE).read_bytes())
        if content["format"] > FORMAT:
            raise InputError(
                f"{directory} has format {content['format']}; upgrade recarena to load it"
            )
        index = SavedIndex.model_validate(migrate_index(content))
        state_directory = directory.absolute() / index.directory
        for name, expected_size in index.sizes.items():
            size = (state_directory / name).stat().st_size
            if size != expected_size:
                raise ValueError(f"{name} has {size:,} bytes, not {expected_size:,}")
        if not trust and (index.form == "pickle" or (index.form == "code" and index.code)):
            code = "code and a pickle" if index.form == "pickle" else "code"
            raise InputError(
                f"loading {directory} would run its adapter's {code}; "
                "if you trust it, pass trust=True"
            )
        return _open_state(state_directory, index, trust)
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{directory} is not a whole saved model: it lacks {error.filename}"
        ) from None
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, EOFError) as error:
        raise InputError(f"{directory} is damaged: {error}") from None


def _open_state(state_directory: Path, index: SavedIndex, trust: bool) -> FittedModel:
    members = {
        name: _load_once(state_directory / f"member-{member_index}", trust)
        for member_index, name in enumerate(index.members)
    }
    # Read now, since another save may delete the files before a refit or a save needs them.
    code_files = {
        name: (state_directory / name).read_bytes()
        for name in index.sizes
        if name.startswith("code/")
    }
    locate_code = cache(partial(_locate_code, index, code_files))
    runs_adapter_code = index.form != "arrays"
    session: ModelSession = LocalSession(thread_safe=True)
    if runs_adapter_code:
        ref, requires = locate_code()
        build = registry.read_build(ref, requires, index.model.packages)
        spec = make_environment_spec(requires, build, ref.built_in)
        session = WorkerSession.start(ref, resolve_environment(spec, index.model.packages))
    session.call(Session.restore, str(state_directory), runs_adapter_code)
    ids = json.loads((state_directory / "ids.json").read_bytes())
    return FittedModel(
        session=session,
        metadata=index.model,
        protocol=index.protocol,
        users=IdMapping.from_json(ids["users"]),
        items=IdMapping.from_json(ids["items"]),
        train_data=load_train_data(state_directory),
        context=ContextEncoder(deserialize_fields(ids.get("context", ()))),
        locate_code=locate_code,
        members=members,
    )


def _locate_code(index: SavedIndex, code_files: dict[str, bytes]) -> AdapterCode:
    """Find a built-in adapter, or write a user's to a scratch directory. No code is run."""
    code = index.code
    if code is None:
        if index.model.name not in registry.CLASSES:
            raise InputError(f"the saved model does not hold the code of {index.model.name}")
        adapter = registry.find(index.model.name)
        return AdapterCode(adapter.ref, [*adapter.requires])
    scratch_directory = Path(tempfile.mkdtemp(dir=get_shared_pool().directory))
    for name, source in code_files.items():
        path = scratch_directory / name
        if not path.resolve().is_relative_to(scratch_directory.resolve()):
            raise InputError(f"the saved model names a file outside its directory: {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    ref = ClassRef(str(scratch_directory / code.root), code.module, code.name)
    return AdapterCode(ref, code.requires)
