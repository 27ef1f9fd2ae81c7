"""Saving and loading a fitted model: `state.json`, its arrays and, as a last resort, a pickle."""

import json
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recarena_adapters._ranking.query import Histories, PairQuery, Query
from recarena_adapters._ranking.reranker import Reranker
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters._ranking.view import ModelView, build_model_view
from recarena_adapters._saving import migration, names, state
from recarena_adapters._saving.form import SavedForm
from recarena_adapters.base import Adapter, ModelError
from recarena_adapters.data import Pairs

FORMAT = 2
STATE_FILE = "state.json"
PICKLE_FILE = "adapter.pickle"
CHECKED_USERS = 32
CHECKED_ITEMS = 50
SCORING_METHODS = {
    "score", "retrieve", "score_new_user", "predict", "fold_in", "user_vectors", "history",
    "item_similarities", "tables",
}  # fmt: skip


class EncodedAdapter(NamedTuple):
    form: SavedForm
    document: dict[str, Any]
    arrays: list[np.ndarray]


def save(scorer: Scorer, directory: Path) -> SavedForm:
    """Write the adapter's state and its training rows into an existing directory."""
    form, document, arrays = _encode_adapter(scorer)
    pickle_keys = None
    if form == "pickle":
        (directory / PICKLE_FILE).write_bytes(_pickle_attributes(scorer.adapter))
        # The pickle uses Python names. Record the keys of inherited state, which may be renamed.
        declared = names.collect_state_attributes(type(scorer.adapter))
        pickle_keys = {name: key for key, name in declared.items()}
    content = {
        "format": FORMAT,
        "adapter": document,
        "pickle_keys": pickle_keys,
        "seed": scorer.seed,
        "train_data": state.encode(scorer.train_data, arrays),
        "user_index": state.encode(scorer.view.user_index, arrays),
        "item_index": state.encode(scorer.view.item_index, arrays),
    }
    (directory / STATE_FILE).write_text(json.dumps(content))
    state.write_arrays(directory, arrays)
    return form


def load(directory: Path, user_class: type[Adapter] | None = None) -> Scorer:
    """Load a saved state. Without `user_class`, which the user has trusted, no pickle is read."""
    content = _read_state_file(directory, user_class)
    arrays = state.map_arrays(directory)
    adapter = state.decode_adapter(content["adapter"], arrays, user_class)
    if content["pickle_keys"] is not None:
        if user_class is None:
            raise ValueError(f"{STATE_FILE} refers to a pickle, and no adapter class is trusted")
        declared = names.collect_state_attributes(type(adapter))
        renames = {name: declared[key] for name, key in content["pickle_keys"].items()}
        attributes = pickle.loads((directory / PICKLE_FILE).read_bytes())
        vars(adapter).update({renames.get(name, name): value for name, value in attributes.items()})
    train_data, user_index, item_index = (
        state.decode(content[key], arrays) for key in ("train_data", "user_index", "item_index")
    )
    return _restore_scorer(adapter, train_data, user_index, item_index, content["seed"])


def load_train_data(directory: Path) -> TrainData:
    return state.decode(_read_state_file(directory)["train_data"], state.map_arrays(directory))


def _read_state_file(directory: Path, user_class: type[Adapter] | None = None) -> dict[str, Any]:
    """Parse `state.json`, and migrate it to `FORMAT`."""
    content = json.loads((directory / STATE_FILE).read_bytes())
    file_format = content.get("format", 1)
    if file_format > FORMAT:
        raise ValueError(f"{STATE_FILE} has format {file_format}; upgrade recarena to load it")
    if file_format == 1:
        bases = user_class.__mro__ if user_class else ()
        base_names = [name for name in map(names.find_adapter_name, bases) if name]
        return migration.migrate_format_1(content, base_names)
    return content


def _encode_adapter(scorer: Scorer) -> EncodedAdapter:
    """Encode a built-in model as declared, or a user's in the first form that reloads correctly."""
    cls = type(scorer.adapter)
    expected = _sample_outputs(scorer)
    if name := names.find_adapter_name(cls):
        try:
            return _encode_checked(scorer, cls, expected)
        except Exception as error:
            raise ModelError(
                f"the declared state of {name} does not reproduce the fitted model "
                f"({type(error).__name__}: {' '.join(str(error).split())[:200]})"
            ) from error
    for candidate in filter(None, (_find_scoring_base(cls), cls)):
        try:
            return _encode_checked(scorer, candidate, expected)
        except Exception:  # the user's scoring code reads something that this form omits
            continue
    document: dict[str, Any] = {"model": None, "version": cls._state_version}
    document |= {"settings": {}, "state": {}}
    return EncodedAdapter("pickle", document, [])


def _encode_checked(scorer: Scorer, cls: type[Adapter], expected: list[Any]) -> EncodedAdapter:
    """Encode the adapter as a `cls`. Raise unless the decoded copy's outputs are `expected`."""
    arrays: list[np.ndarray] = []
    form: SavedForm = "code"
    if names.find_adapter_name(cls):
        document = state.encode_built_in(scorer.adapter, cls, arrays)
        if not cls._scores_need_library:
            form = "arrays"
    else:
        document = state.encode_user_adapter(scorer.adapter, arrays)
    decoded = state.decode_adapter(json.loads(json.dumps(document)), arrays, cls)
    np.testing.assert_equal(_sample_outputs(_replace_adapter(scorer, decoded)), expected)
    return EncodedAdapter(form, document, arrays)


def _find_scoring_base(cls: type[Adapter]) -> type[Adapter] | None:
    """Find the built-in base from which a user's class inherits all of `SCORING_METHODS`."""
    for base in cls.__mro__:
        if names.find_adapter_name(base):
            return base
        if SCORING_METHODS & vars(base).keys():
            break
    return None


def _pickle_attributes(adapter: Adapter) -> bytes:
    try:
        return pickle.dumps(state.collect_instance_attributes(adapter))
    except Exception as error:
        raise ModelError(
            f"it holds something that is neither an array nor picklable ({error}); "
            "keep what scoring needs in arrays"
        ) from None


def _replace_adapter(scorer: Scorer, adapter: Adapter) -> Scorer:
    return Scorer(adapter, scorer.train_data, view=scorer.view)


def _restore_scorer(
    adapter: Adapter,
    train_data: TrainData,
    user_index: np.ndarray,
    item_index: np.ndarray,
    seed: int,
) -> Scorer:
    if adapter._scores_need_library:  # a network is rebuilt from the training set and the seed
        view = build_model_view(adapter, train_data, seed, 1, item_index)
    else:
        view = ModelView.from_indices(adapter, train_data, user_index, item_index)
    return Scorer(adapter, train_data, seed, view=view)


def _sample_outputs(scorer: Scorer) -> list[Any]:
    """Run each kind of query that `scorer` supports, on a sample of users and items."""
    table_titles = [*scorer.adapter.tables()]
    if isinstance(scorer.adapter, Reranker):  # the harness checks its lists, with its members
        return [table_titles]
    data = scorer.train_data
    users = np.unique(np.linspace(0, data.n_users - 1, CHECKED_USERS).astype(np.int32))
    items = np.resize(np.arange(data.n_items, dtype=np.int32), len(users))
    queries = [
        Query(users, CHECKED_ITEMS),
        Query(users, CHECKED_ITEMS, histories=Histories(data.select_users(users))),
        Query(items, CHECKED_ITEMS, subject="items"),
    ]
    outputs: list[Any] = [
        vars(lists) if lists else None for lists in map(scorer.recommend, queries)
    ]
    if scorer.adapter.learns_from == "ratings":
        rows = np.linspace(0, len(data.users) - 1, CHECKED_USERS).astype(int)
        pairs = Pairs(data.users, data.items, data.times).take(rows)
        outputs.append(scorer.predict(PairQuery(pairs)))
    return [*outputs, table_titles]
