"""Read a column of event types as training weights and targets."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from recarena._utils.text import join_names
from recarena.data.io.audit import RowAudit
from recarena.data.io.table import factorise_column, join_truncated, normalise_name
from recarena.data.spec import DataSpec
from recarena.errors import format_unknown_name

DEFAULT_EVENT_WEIGHTS = {
    "(page|product|item|detail)?(view(ed)?|click(ed)?)(item|product)?|pv|detail|visit": 1,
    "(add(ed)?(to)?)?(cart|basket|bag|wishlist)(add)?|fav(ou?rited?)?|(begin)?checkout": 3,
    "purchased?|buy|bought|order(ed)?|transaction|sale": 10,
    "impression|remove(d?from)?(cart|basket|wishlist)|return(ed)?|refund(ed)?|cancel(l?ed)?": 0,
}


class Events(NamedTuple):
    weights: np.ndarray  # for each row
    targets: np.ndarray  # bool for each row: whether it counts as a hit
    options: dict[str, object]  # the resolved `events` and `target`


def read_events(audit: RowAudit, column: int, spec: DataSpec) -> Events:
    """Weight each row by its event type, and drop the rows whose weight is 0."""
    table = audit.table
    event_names, codes = factorise_column(table.columns[column])
    keys = [normalise_event_name(name) for name in event_names.to_pylist()]
    row_counts = np.bincount(codes[audit.keep_mask], minlength=len(keys)).tolist()
    event_counts = Counter(
        {name: n for name, n in zip(event_names.to_pylist(), row_counts, strict=True) if name and n}
    )
    if not event_counts:
        raise table.build_error(
            f"{table.format_column(column)} is empty in every row that has a user and an item"
        )
    events = spec.events or infer_event_weights(event_counts)
    if not events:
        counts = join_truncated(f"{name[:30]!r} ({n:,})" for name, n in event_counts.most_common())
        example = dict.fromkeys([name[:30] for name, _ in event_counts.most_common(2)], "WEIGHT")
        raise table.build_error(
            f"{table.format_column(column)} holds the events {counts}. Give a weight to each "
            f"positive event, as in {spec.format_option('events', example)}: those with the "
            "highest weight count as hits. If all events are equally positive, set "
            f"{spec.format_option('ignore', table.get_reference(column))}"
        )
    weight_by_key = {normalise_event_name(name): weight for name, weight in events.items()}
    target = spec.target or tuple(n for n, w in events.items() if w == max(events.values()))
    for name in target:
        if not weight_by_key.get(normalise_event_name(name)):
            positive_events = [event for event, weight in events.items() if weight]
            raise table.build_error(
                f"{format_unknown_name('target', name, positive_events)} (a target needs "
                "a weight above 0)"
            )
    weights = np.array([weight_by_key.get(key, 0) for key in keys], float)[codes]
    audit.drop(weights == 0, "an event that is no positive")
    weight_descriptions = (
        f"{name} {weight_by_key.get(normalise_event_name(name), 0):g}"
        for name, _ in event_counts.most_common()
    )
    default_remark = "" if spec.events else ", as is usual for these names"
    audit.notes.append(
        f"Events weigh {join_truncated(weight_descriptions)}{default_remark}. A hit is "
        f"{join_names(target)}."
    )
    targets = np.isin(keys, [*map(normalise_event_name, target)])[codes]
    return Events(weights, targets, {"events": dict(events), "target": target})


def infer_event_weights(names: Iterable[str]) -> Mapping[str, float]:
    """Return default weights, or {} unless every name has one and some weight is above 0."""
    weights = {}
    for name in sorted(names):
        matching_weights = [
            w
            for pattern, w in DEFAULT_EVENT_WEIGHTS.items()
            if re.fullmatch(pattern, normalise_event_name(name))
        ]
        if not matching_weights:
            return {}
        weights[name] = matching_weights[0]
    return weights if any(weights.values()) else {}


def normalise_event_name(name: str) -> str:
    """Normalise an event's name for matching. A number keeps its sign and decimal point."""
    if re.search(r"^-\d|\d\.\d", name):
        return name.strip()
    return normalise_name(name) or name.strip()
