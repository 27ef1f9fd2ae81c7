"""Read a file's bytes, decompress them, and convert them to UTF-8."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from recarena.data.io import limits
from recarena.errors import InputError

File = Path | zipfile.Path  # a file or a directory, on disk or in an archive

DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
BLOCK_BYTES = 2**24


def open_directory(path: Path) -> File | None:
    """Open a directory or a zip archive for listing. Return None for a workbook or other file."""
    if path.is_dir():
        return path
    if not zipfile.is_zipfile(path):
        return None
    try:
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise _build_read_error(path, error) from None
    return None if WORKBOOK_MEMBERS & set(archive.namelist()) else zipfile.Path(archive)


def list_directory(directory: File) -> dict[str, File]:
    """Map lower-case names to entries. If the only entry is a directory, list that instead."""
    entries: dict[str, File] = {
        entry.name.lower(): entry
        for entry in directory.iterdir()
        if not entry.name.startswith((".", "__MACOSX"))
    }
    if len(entries) == 1:
        (only_entry,) = entries.values()
        if only_entry.is_dir():
            return list_directory(only_entry)
    return entries


def read_bytes(file: File) -> bytes:
    """Read an entire file, and decompress it if necessary."""
    try:
        if isinstance(file, Path):
            limits.enforce_limit(str(file), file.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
            data = file.read_bytes()
        else:
            data = _read_with_limit(file, file.open("rb"), file.root.getinfo(file.at).compress_size)
        for magic, decompressor in DECOMPRESSORS.items():
            if data.startswith(magic):
                return _read_with_limit(file, decompressor(io.BytesIO(data)), len(data))
    except READ_ERRORS as error:
        raise _build_read_error(file, error) from None
    return data


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Convert `data` to UTF-8 without a byte-order mark, and return its original encoding too."""
    if encoding in (None, "utf-8") and data.isascii():
        return data, "utf-8"  # skipping the conversion avoids two copies of a large file
    if encoding is None:
        from charset_normalizer import from_bytes

        # The library's language scoring misdetects tables of ids. These arguments disable it, so
        # the result is the first encoding that fits the byte-order mark and every byte.
        candidates = from_bytes(
            data,
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            cp_isolation=ENCODINGS,
            preemptive_behaviour=False,
        )
        text = str(candidates[0])
        encoding = candidates[0].encoding.replace("_", "-")
    else:
        text = data.decode(encoding)
    return text.removeprefix("\ufeff").encode(), encoding


def _read_with_limit(file: File, stream: IO[bytes], compressed_bytes: int) -> bytes:
    """Read a decompressing `stream` in blocks, and raise an InputError if it expands too much."""
    limit = limits.compute_decompression_limit(compressed_bytes)
    output = io.BytesIO()
    with stream:
        while block := stream.read(BLOCK_BYTES):
            output.write(block)
            limits.enforce_limit(str(file), output.tell(), limit, "bytes once unpacked")
    return output.getvalue()


def _build_read_error(file: File, error: Exception) -> InputError:
    return InputError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}")
