"""The errors that users see."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal

MAX_LISTED_CHOICES = 12

Status = Literal["ok", "skipped", "unavailable", "timeout", "out_of_memory", "failed"]


class InputError(ValueError):
    """Bad input. The message gives the file, the line and how to fix it.

    Examples
    --------
    >>> import recarena
    >>> recarena.model("implicit.alz")
    Traceback (most recent call last):
    recarena.errors.InputError: unknown model 'implicit.alz'; did you mean 'implicit.als'?
    """


class ModelFailure(RuntimeError):
    """A model could not be installed, fitted or scored.

    Attributes
    ----------
    status : str
        `skipped`, `unavailable`, `timeout`, `out_of_memory` or `failed`.
    reason : str
        The cause, in a line.
    log : str
        What the model's process printed.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> clicks = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"]})
    >>> recarena.model("native.recent").fit(clicks)
    Traceback (most recent call last):
    recarena.errors.ModelFailure: skipped: it needs times, and the data has none
    """

    def __init__(self, status: Status, reason: str, log: str = "", seconds: float = 0) -> None:
        super().__init__(status, reason, log, seconds)
        self.status = status
        self.reason = reason
        self.log = log
        self.seconds = seconds

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


@contextmanager
def wrap_plugin_errors(label: str, plugin: object) -> Iterator[None]:
    """Re-raise an exception from a user's `plugin` as an InputError with its file and line.

    `label` names the plugin in the message. Exceptions of built-in classes propagate unchanged.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if type(plugin).__module__.startswith("recarena."):
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        location = f"{frame.filename}, line {frame.lineno}"
        raise InputError(f"{label} raised {type(error).__name__}: {error} ({location})") from error


def format_unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Format the error for an unknown `name`, with the closest of `choices` or all of them."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    message = f"unknown {kind} {name!r}"
    matches = get_close_matches(str(name).lower(), choices_by_lowercase, n=1, cutoff=0.5)
    if matches:
        return f"{message}; did you mean {choices_by_lowercase[matches[0]]!r}?"
    if 0 < len(choices_by_lowercase) <= MAX_LISTED_CHOICES:
        return f"{message}; choose from {', '.join(choices_by_lowercase.values())}"
    return message
