"""Progress and notices go to standard error, so that standard output holds only results."""

from rich.console import Console

# Names and ids come from the user, so they must not be parsed as markup or emoji codes.
notices = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
