"""Recognise file formats that are not read, so that a message can name them."""

import re

from recarena.errors import InputError

EXPORT_ADVICE = "export one table as CSV or Parquet"
UNPACK_ADVICE = "unpack it and give the path of one file"
# The pattern of a file's first bytes, the format's name, and the advice.
UNSUPPORTED_FORMATS = (
    (rb"SQLite format 3\x00", "an SQLite database", EXPORT_ADVICE),
    (rb".{8}DUCK.\x00", "a DuckDB database", EXPORT_ADVICE),
    (rb"ARROW1\x00|FEA1\x00", "an Arrow or Feather file", EXPORT_ADVICE),
    (rb"\x89HDF\r\n", "an HDF5 file", EXPORT_ADVICE),
    (rb"Obj\x01", "an Avro file", EXPORT_ADVICE),
    (rb"\x93NUMPY", "a NumPy array", EXPORT_ADVICE),
    (rb"\x80[\x02-\x05]", "a Python pickle", EXPORT_ADVICE),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", EXPORT_ADVICE),
    (rb"(RDX\d\n)?X\n\x00\x00", "an R data file", EXPORT_ADVICE),
    (rb".{257}ustar(\x00|  \x00)", "a tar archive", UNPACK_ADVICE),
    (rb"7z\xbc\xaf", "a 7z archive", UNPACK_ADVICE),
    (rb"Rar!\x1a\x07", "a RAR archive", UNPACK_ADVICE),
)


def refuse_unsupported_format(source: str, data: bytes) -> None:
    for pattern, name, advice in UNSUPPORTED_FORMATS:
        if re.match(pattern, data, re.DOTALL):
            raise InputError(f"{source} is {name}, which recarena does not read; {advice}")
