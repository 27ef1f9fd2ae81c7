"""Top-k lists from a model refitted on all the data, and formatted examples of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recarena._utils.text import format_count, to_printable
from recarena.data.dataset import Dataset
from recarena.data.io.ids import find_ids
from recarena.protocol.encoded import encode_all
from recarena.protocol.id_lists import read_ids, read_item_mask
from recarena.reproduce.load_run import LoadedRun
from recarena.serving.fitted import ListOptions
from recarena.serving.from_results import choose_model, retune_and_fit

HISTORY_ITEMS_SHOWN = 5


def recommend(
    run: LoadedRun, model: str | None, k: int, users_file: Path | None, items_file: Path | None
) -> pd.DataFrame:
    """Make top-k lists: by default the winner's, for every user, from the whole catalogue."""
    config = choose_model(run.results, run.prepared.plan, model)
    experiment = run.prepared.experiment
    encoded = encode_all(run.dataset, experiment.seed, feature_only_ids=True)
    users = encoded.users.text[np.unique(encoded.rows.users)].sort_values()
    if users_file:
        users = read_ids(users_file, "user", encoded.users, run.dataset)
    source = items_file or (experiment.candidates and experiment.candidates.items)
    allowed = read_item_mask(Path(source), encoded.items, run.dataset) if source else None
    fitted = retune_and_fit(run, config)
    if allowed is not None and not items_file:  # as in the evaluation: items with training rows
        allowed &= fitted.train_data.catalogue[:-1]
    items = None if allowed is None else encoded.items.text[allowed]
    lists = fitted.recommend(users, ListOptions(k, items))
    if (titles := get_item_titles(run.dataset)) is not None:
        lists["title"] = titles.reindex(lists["item"]).to_numpy()
    return lists


def get_item_titles(dataset: Dataset) -> pd.Series | None:
    if (table := dataset.item_table) and table.title:
        return table.frame[table.title]
    return None if dataset.item_titles is None else pd.Series(dataset.item_titles, dataset.item_ids)


def iter_example_lines(dataset: Dataset, lists: pd.DataFrame, user_count: int) -> Iterator[str]:
    """Yield lines that show the latest items and the lists of `user_count` random users."""
    titles = get_item_titles(dataset)
    rows = dataset.rows
    users = lists["user"].drop_duplicates()

    def format_item(item: str) -> str:
        title = None if titles is None else titles.get(item)
        return to_printable(f"{item}  {title}" if isinstance(title, str) else str(item))

    for user in users.sample(min(user_count, len(users)), random_state=0):
        user_rows = rows.take(rows.users == find_ids(dataset.user_ids, [user])[0])
        if user_rows.targets is not None and user_rows.targets.any():
            user_rows = user_rows.take(user_rows.targets)
        order = (
            np.arange(len(user_rows))
            if user_rows.times is None
            else np.argsort(-user_rows.times, kind="stable")
        )
        history = dataset.item_ids[user_rows.items[order]].unique()
        yield to_printable(f"User {user} has {format_count(len(history), 'item')}, such as:")
        yield from (f"      {format_item(item)}" for item in history[:HISTORY_ITEMS_SHOWN])
        yield "  Recommended:"
        for row in lists[lists["user"] == user].itertuples():
            suffix = " (again)" if row.item in history else ""
            yield f"  {row.rank:2}. {format_item(row.item)}{suffix}"
        yield ""
