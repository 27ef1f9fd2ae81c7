"""Summarise a data set after merging duplicate user-item pairs, for `inspect` and `compare`."""

from typing import Any

from recarena._utils.text import wrap_text
from recarena.data.dataset import Dataset, DropCount
from recarena.data.io.ids import count_named_ids
from recarena.protocol.encoded import MERGED_REPEATS_REASON, encode_all
from recarena.protocol.filters import merge_repeats


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Compute the statistics that `inspect --json` prints."""
    encoded = encode_all(dataset, seed=0)
    rows = merge_repeats(encoded.rows)
    duplicates = DropCount(MERGED_REPEATS_REASON, len(encoded.rows) - len(rows))
    ratings = rows.observed_ratings
    observed_scale = (float(ratings.min()), float(ratings.max())) if len(ratings) else None
    tables = {"user_features": dataset.user_table, "item_features": dataset.item_table}
    return {
        "name": dataset.name,
        "rows": encoded.input_rows,
        "steps": [vars(step) for step in (*encoded.steps, duplicates) if step.rows],
        "users": count_named_ids(encoded.users.text),
        "items": count_named_ids(encoded.items.text),
        "interactions": len(rows),
        "ratings": len(ratings),
        "mean_rating": float(ratings.mean()) if len(ratings) else None,
        "scale": dataset.scale or observed_scale,
        "max_count": None if rows.counts is None else float(rows.counts.max()),
        "has_times": rows.times is not None,
        **{key: dict(table.kinds) if table else {} for key, table in tables.items()},
        "context": {field.name: field.kind for field in dataset.context},
        "advice": list(dataset.advice),
        "copy": dataset.copy,
        "options": dataset.spec and dataset.spec.model_dump(mode="json", exclude_defaults=True),
        "notes": list(dataset.notes),
    }


def format_summary(dataset: Dataset) -> str:
    summary = summarize_dataset(dataset)
    size_template = "{interactions:,} interactions of {users:,} users with {items:,} items"
    if summary["ratings"] and not dataset.clicks:
        size_template += "; {ratings:,} are rated, with a mean of {mean_rating:.3f}"
    lines = [
        f"{dataset.name}: {size_template.format_map(summary)}.",
        *filter(None, [dataset.copy]),
        *dataset.notes,
        *dataset.advice,
    ]
    if summary["steps"]:
        steps = "; ".join("{rows:,} ({reason})".format_map(step) for step in summary["steps"])
        lines.append(f"Of {summary['rows']:,} rows, these are merged or left out: {steps}.")
    return "\n".join(wrap_text(line, indent=2) for line in lines)
