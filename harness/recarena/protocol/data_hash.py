"""The hashes of a data set and of its candidates, which are stored in results.

The labels, their order and the byte layout are version 1 of the hash. The labels are not Python
names, and must not follow a rename. A new column must be omitted where the data lacks it. Any other
change needs a second version, recorded in the manifest, with this one kept for older results.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recarena.data.dataset import Interactions
from recarena_adapters import Features, Pairs

HEADER_LENGTH_BYTES = 8
ALIGNMENT = 64


def hash_data_v1(
    rows: Interactions,
    vocabularies: Sequence[Sequence[str]],
    features: Sequence[Features],
    scale: tuple[float, float] | None,
    test_sets: Mapping[str, np.ndarray],
) -> str:
    """`vocabularies` lists the user ids, the item ids, and each context field's name and values."""
    columns = {
        "users": rows.users,
        "items": rows.items,
        "ratings": rows.ratings,
        "counts": rows.counts,
        "times": rows.times,
    }
    optional_columns = {
        "targets": rows.targets,
        "values": rows.values,
        "positions": rows.positions,
        "context": rows.context,
    }
    columns |= {label: column for label, column in optional_columns.items() if column is not None}
    joined_vocabularies = ["\0".join(vocabulary) for vocabulary in vocabularies]
    tables = [_describe_features(table) for table in features]
    return _hash_document([columns, joined_vocabularies, tables, scale, dict(test_sets)])


def hash_candidates_v1(candidates: np.ndarray | None, negatives: Pairs | None) -> str:
    """Return an empty string if the experiment gives neither `candidates` nor `negatives`."""
    document: list[Any] = []
    if candidates is not None:
        document.append(candidates)
    if negatives is not None:
        ids = {"users": negatives.users, "items": negatives.items}
        document.append({"$record": "Pairs", **ids, "times": None, "context": None})
    return _hash_document(document) if document else ""


def _describe_features(features: Features) -> dict[str, Any]:
    return {
        "$record": "Features",
        "n_ids": features.n_ids,
        "owners": features.owners,
        "columns": features.columns,
        "fields": features.fields,
        "labels": features.labels,
        "field_names": features.field_names,
    }


def _hash_document(document: Any) -> str:
    """Hash a JSON header that describes the arrays, followed by each array's padded bytes.

    This duplicates the layout of the workers' messages, so that their layout can change freely.
    """
    arrays: list[np.ndarray] = []
    offset = 0

    def describe_array(array: np.ndarray | np.generic) -> Any:
        nonlocal offset
        if isinstance(array, np.generic):
            return array.item()
        description = {"$array": [array.dtype.str, array.shape, offset]}
        arrays.append(array)
        offset += array.nbytes + -array.nbytes % ALIGNMENT
        return description

    header = json.dumps(document, default=describe_array).encode()
    header += b" " * (-(HEADER_LENGTH_BYTES + len(header)) % ALIGNMENT)
    checksum = hashlib.sha256(len(header).to_bytes(HEADER_LENGTH_BYTES, "little") + header)
    for array in arrays:
        checksum.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        checksum.update(bytes(-array.nbytes % ALIGNMENT))
    return checksum.hexdigest()
