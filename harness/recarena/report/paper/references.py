"""BibTeX for the algorithms, libraries and data sets of some results."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Self

from recarena.report.page import GENERATED_NOTICE
from recarena.report.render.latex import escape
from recarena.report.view import LeaderboardView

# In references.bib, a comment above each entry lists glob patterns of the names that cite it.
BIBTEX_ENTRY = re.compile(r"^% for (.+)\n(@\w+\{([^,]+),\n(?: .*\n)+\})", re.MULTILINE)


@dataclass(frozen=True)
class Bibliography:
    entries: dict[str, dict[str, str]]  # by a model's or a data set's name, and then by key

    @classmethod
    def from_views(cls, views: Sequence[LeaderboardView]) -> Self:
        entries = {}
        for view in views:
            data = view.manifest.data
            # A user's file, which has no citation, may have the name of a built-in data set.
            entries[data.name] = _find_or_build_entries(
                data.name if data.citation else "", data.citation
            )
            for model in view.manifest.models:
                if model.name in view.ranked.index:
                    entries[model.name] = _find_or_build_entries(model.model, model.citation)
        return cls(entries)

    def format_citation(self, name: str) -> str:
        """Return the LaTeX citation of a model or data set, or "" if it has no entries."""
        keys = ",".join(self.entries.get(name, ()))
        return rf"~\cite{{{keys}}}" if keys else ""

    def to_bibtex(self) -> str:
        entries = {
            key: text
            for entries_by_key in self.entries.values()
            for key, text in entries_by_key.items()
        }
        return (
            "\n\n".join([f"% {GENERATED_NOTICE}", *(entries[key] for key in sorted(entries))])
            + "\n"
        )


def find_bundled_entries(name: str) -> dict[str, str]:
    """Find the entries of references.bib whose patterns match `name`, by BibTeX key."""
    return {
        key: text
        for patterns, text, key in _read_bundled_entries()
        if any(fnmatchcase(name, pattern) for pattern in patterns.split())
    }


def _find_or_build_entries(name: str, citation: str) -> dict[str, str]:
    """Find the bundled entries for `name`, or else build a `@misc` entry from `citation`."""
    bundled_entries = find_bundled_entries(name)
    if bundled_entries or not citation:
        return bundled_entries
    key = f"ref-{hashlib.sha256(citation.encode()).hexdigest()[:8]}"
    # BibTeX counts even escaped braces, and takes an @ for the start of an entry.
    note = escape(citation).replace(r"\{", r"\textbraceleft{}").replace(r"\}", r"\textbraceright{}")
    note = note.replace("@", r"{\char64}")
    return {key: f"@misc{{{key},\n  key = {{{key}}},\n  note = {{{note}}},\n}}"}


@cache
def _read_bundled_entries() -> list[tuple[str, str, str]]:
    """Return the name patterns, the text and the key of each entry of references.bib."""
    return BIBTEX_ENTRY.findall(Path(__file__).with_name("references.bib").read_text("utf-8"))
