"""Currency signs and codes beside numbers."""

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY = r"[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł"
SPACES = r"[\s\p{Zs}]*"
DIGITS = r"[-+\x{2212}]?[\d.,][\d.,'\p{Zs}]*"
PREFIXED_AMOUNT = rf"^([-+\x{{2212}}]?){SPACES}(?:{CURRENCY}){SPACES}({DIGITS})$"
SUFFIXED_AMOUNT = rf"^({DIGITS}?){SPACES}(?:{CURRENCY})$"
PARENTHESISED_AMOUNT = rf"^\((.*(?:{CURRENCY}).*)\)$"  # accounting notation for a negative amount


def strip_currency(text: pa.Array) -> pa.Array:
    """Rewrite amounts such as `$20.50` and `20,50 €` as numbers. Other text is unchanged."""
    text = pc.replace_substring_regex(text, PARENTHESISED_AMOUNT, r"-\1")
    text = pc.replace_substring_regex(text, PREFIXED_AMOUNT, r"\1\2")
    return pc.replace_substring_regex(text, SUFFIXED_AMOUNT, r"\1")


def find_currencies(text: pa.Array) -> list[str]:
    """List the distinct currency signs and codes of the amounts in `text`."""
    amounts = text.filter(pc.not_equal(strip_currency(text), text))
    signs = pc.extract_regex(amounts, f"(?P<sign>{CURRENCY})").field("sign")
    return sorted(pc.unique(signs).to_pylist())
