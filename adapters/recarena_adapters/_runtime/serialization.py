"""One byte format for sockets, mapped files and cached jobs: JSON, followed by raw arrays.

Unlike a pickle it runs no code, and both ends may have any version of NumPy.
"""

import hashlib
import json
import mmap
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recarena_adapters._ranking.query import Histories, MemberLists, PairQuery, Query, TopK
from recarena_adapters._ranking.reranker import RerankerExample
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters._runtime.messages import FitInput, FitRequest, SaveResult, Usage
from recarena_adapters.base import Table
from recarena_adapters.data import Context, Features, Pairs

ALIGNMENT = 64
PREFIX_BYTES = 8  # holds the length of the JSON header
RECORDS: dict[str, type] = {
    record.__name__: record
    for record in (
        Context, Features, FitInput, FitRequest, Histories, MemberLists, PairQuery, Pairs, Query,
        RerankerExample, SaveResult, Table, TopK, TrainData, Usage,
    )
}  # fmt: skip


def pack(value: Any) -> list[bytes | memoryview]:
    """Serialize a value into buffers, without copying its arrays."""
    body: list[bytes | memoryview] = []
    offset = 0

    def encode_element(element: Any) -> Any:
        nonlocal offset
        if isinstance(element, np.generic):
            return element.item()
        if isinstance(element, np.ndarray):
            description = {"$array": [element.dtype.str, element.shape, offset]}
            padding = -element.nbytes % ALIGNMENT
            body.extend(
                [np.ascontiguousarray(element).reshape(-1).view(np.uint8).data, bytes(padding)]
            )
            offset += element.nbytes + padding
            return description
        if is_dataclass(element) and type(element).__name__ in RECORDS:
            values = {field.name: getattr(element, field.name) for field in fields(element)}
            return {"$record": type(element).__name__, **values}
        raise TypeError(f"a {type(element).__name__} cannot be sent to a worker")

    header = json.dumps(value, default=encode_element).encode()
    header += b" " * (-(PREFIX_BYTES + len(header)) % ALIGNMENT)
    return [len(header).to_bytes(PREFIX_BYTES, "little"), header, *body]


def unpack(buffer: bytearray | mmap.mmap) -> Any:
    """Deserialize a value, whose arrays are views of the buffer."""
    start = PREFIX_BYTES + int.from_bytes(buffer[:PREFIX_BYTES], "little")

    def decode_element(element: dict[str, Any]) -> Any:
        if "$array" in element:
            dtype, shape, offset = element["$array"]
            count = int(np.prod(shape))
            return np.frombuffer(buffer, dtype, count, start + offset).reshape(shape)
        if "$record" in element:
            record = RECORDS[element.pop("$record")]
            return record(**{k: tuple(v) if isinstance(v, list) else v for k, v in element.items()})
        return element

    return json.loads(buffer[PREFIX_BYTES:start], object_hook=decode_element)


def hash_value(value: Any) -> str:
    """Return the SHA-256 of the packed `value`."""
    checksum = hashlib.sha256()
    for buffer in pack(value):
        checksum.update(buffer)
    return checksum.hexdigest()


def write_file(path: Path, value: Any) -> None:
    with path.open("wb") as file:
        file.writelines(pack(value))


def map_file(path: Path) -> Any:
    """Unpack a file whose arrays are mapped copy-on-write."""
    with path.open("rb") as file:
        return unpack(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
