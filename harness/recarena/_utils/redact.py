"""Removing credentials and private paths from text, since results are made to be shared."""

import re
from pathlib import Path

from recarena._utils.text import to_printable

MAX_LINE_LENGTH = 600
URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
URL_QUERY = re.compile(r"(://[^\s?]+)\?\S+")
DIRECTORY_PREFIX = re.compile(r"""(?:file://|(?<![\w:/.~-]))/(?:[^/\s"':]+(?: [^/\s"':]+)?/)+""")


def redact(text: str) -> str:
    """Remove the credentials and queries of URLs, and the directories of absolute paths."""
    if Path.home().name:  # the home directory may be /
        text = re.sub(rf"{re.escape(str(Path.home()))}(?![\w/])", "~", text)
    return DIRECTORY_PREFIX.sub(".../", URL_QUERY.sub(r"\1", URL_CREDENTIALS.sub("", text)))


def format_one_line(text: str) -> str:
    """Redact and shorten a library's message, for a table's cell or a terminal."""
    return " ".join(to_printable(redact(text[:5000])).split())[:MAX_LINE_LENGTH]
