"""Size limits on input. Each is well above the size of real data."""

from recarena.errors import InputError

MAX_ROWS = 100_000_000
MAX_COLUMNS = 5_000
MAX_FIELD_BYTES = 100_000
MAX_FILE_BYTES = 4 * 2**30  # after decompression
MAX_RAGGED_ROWS = 10_000
MAX_SHEET_CELLS = 50_000_000

# Real tables compress about 5 to 1, so this stops a decompression bomb before MAX_FILE_BYTES.
MAX_COMPRESSION_RATIO = 200
MIN_DECOMPRESSION_LIMIT = 128 * 2**20  # bytes that are allowed at any compression ratio


def compute_decompression_limit(compressed_bytes: int) -> int:
    return min(
        MAX_FILE_BYTES, max(MIN_DECOMPRESSION_LIMIT, MAX_COMPRESSION_RATIO * compressed_bytes)
    )


def enforce_limit(source: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{source} is over the limit of {limit:,} {unit}")
