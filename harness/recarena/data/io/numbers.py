"""Parse numbers with either decimal mark, digit grouping and currency signs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena._utils.parallel import look_up
from recarena.data.io.currency import find_currencies, strip_currency
from recarena.data.io.ids import is_text
from recarena.data.io.missing import MISSING_NUMBERS
from recarena.data.io.table import (
    Table,
    factorise_column,
    is_dictionary_encoded,
    join_truncated,
    match_regex,
    truncate_repr,
)
from recarena.data.spec import Decimal, Format

UNREADABLE = np.inf  # the sentinel for a value that is neither a number nor missing
BOOLEAN_PATTERNS = {0.0: "(?i)^(false|no|n)$", 1.0: "(?i)^(true|yes|y)$"}
# A long integer in scientific notation, as rounded by a spreadsheet (9.78E+12) or by a float.
ROUNDED_NUMBER = (
    r"^\d(([.,]\d{1,5})?E\+(0[6-9]|[1-9]\d)|\.\d{1,5}e\+\d\d|\.\d+[eE]\+(1[6-9]|[2-9]\d))$"
)


@dataclass(frozen=True)
class ParsedNumbers:
    values: np.ndarray  # float64 for each row: NaN if missing, infinite if unreadable
    decimal: Decimal | None = None  # None if both decimal marks give the same values


def is_missing(text: pa.Array) -> np.ndarray:
    mask = pc.is_in(pc.utf8_lower(text), pa.array(MISSING_NUMBERS, text.type))
    return mask.to_numpy(zero_copy_only=False)


def parse_numbers(text: pa.Array, decimal: Decimal) -> np.ndarray:
    """Parse trimmed `text` with the decimal mark `decimal`.

    Thousands may be separated by the other mark, a space or an apostrophe. Words such as yes and no
    are 1 and 0, unless `text` has numbers other than 0 and 1.
    """
    grouping = "[, ']" if decimal == "." else "[. ']"
    integer = rf"(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    number = rf"^[-+]?({integer}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d{{1,3}})?$"
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    normalised = pc.replace_substring(
        pc.replace_substring_regex(text, rf"^\+|{grouping}", ""), decimal, "."
    )
    values = pc.if_else(pc.match_substring_regex(text, number), normalised, str(UNREADABLE))
    values = np.where(is_missing(text), np.nan, values.cast(pa.float64()).to_numpy())
    if np.isin(values[np.isfinite(values)], list(BOOLEAN_PATTERNS)).all():
        for value, words in BOOLEAN_PATTERNS.items():
            values[match_regex(text, words)] = value
    return values


def to_numbers(text: pa.Array) -> np.ndarray:
    """Parse each value with whichever decimal mark fits it, for inferring a column's type."""
    values = parse_numbers(text, ".")
    if not np.isinf(values).any():
        return values
    return np.where(np.isinf(values), parse_numbers(text, ","), values)


def parse_if_numeric(sample: pd.Series) -> np.ndarray | None:
    """Return the finite numbers in `sample`, or None unless over 80% of its values are numbers."""
    values = to_numbers(pa.array(sample.to_numpy(object), pa.string()))
    finite = values[np.isfinite(values)]
    return finite if len(finite) > 4 * np.isinf(values).sum() else None


def read_numbers(table: Table, column: int, spec: Format) -> ParsedNumbers:
    """Parse a column with the decimal mark `spec.decimal`, or else with an inferred one."""
    cells = table.columns[column]
    if pa.types.is_integer(cells.type) or cells.type == pa.float64():
        return ParsedNumbers(cells.cast(pa.float64(), safe=False).to_numpy())
    text, codes = factorise_column(cells)
    if not is_text(cells) and not is_dictionary_encoded(cells):
        return ParsedNumbers(look_up(parse_numbers(text, "."), codes))
    if _has_currency(table, column, text):
        text = strip_currency(text)
    if spec.decimal:
        return ParsedNumbers(look_up(parse_numbers(text, spec.decimal), codes), spec.decimal)
    point_values = parse_numbers(text, ".")
    comma_values = parse_numbers(text, ",")
    differs = (point_values != comma_values) & ~np.isnan(point_values)
    if not differs.any():
        return ParsedNumbers(look_up(point_values, codes))
    # How many more values parse with a decimal point than with a decimal comma.
    point_advantage = np.isinf(comma_values).sum() - np.isinf(point_values).sum()
    # Files with decimal commas are not comma-separated.
    is_comma_separated = table.settings.get("separator", ",") == ","
    if point_advantage == 0 and np.isfinite(point_values + comma_values)[differs].all():
        example = text[int(differs.argmax())].as_py()
        if "," in example or not is_comma_separated:
            row = int((codes == differs.argmax()).argmax())
            raise table.build_error(
                f"{truncate_repr(example)} in {table.format_column(column)}, "
                f"{table.format_row_location(row)}, is {point_values[codes[row]]:g} with "
                f"{spec.format_option('decimal', '.')} or {comma_values[codes[row]]:g} with "
                f"{spec.format_option('decimal', ',')}; say which"
            )
    return (
        ParsedNumbers(look_up(point_values, codes), ".")
        if point_advantage >= 0
        else ParsedNumbers(look_up(comma_values, codes), ",")
    )


def _has_currency(table: Table, column: int, text: pa.Array) -> bool:
    """Test for amounts of money among a column's distinct `text`, and refuse mixed currencies."""
    currencies = find_currencies(text.filter(match_regex(text, r"[^-\d.,]")))
    if len(currencies) > 1:
        raise table.build_error(
            f"{table.format_column(column)} has amounts in several currencies "
            f"({join_truncated(currencies)}); convert them to one currency"
        )
    return bool(currencies)
