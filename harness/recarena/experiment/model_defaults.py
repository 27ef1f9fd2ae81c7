"""The defaults of a model that depend on the data, for an experiment and a final fit alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recarena.config.plan import parse_model_entry
from recarena.models.config import ModelConfig
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold

MAX_DENSE_ITEMS = 16_000  # a dense matrix of items by items then takes 1 GB
MAX_GRAPH_WORK = 10**11  # users times rows: about a minute of lists


def resolve_model_defaults(
    config: ModelConfig, encoded: EncodedDataset, get_fold: Callable[[], Fold], k: int = 0
) -> ModelConfig:
    """Fill in the defaults for members, events and clicks. `k` is the longest list needed."""
    if config.adapter.is_reranker:
        config = replace(config, members=config.members or _choose_members(encoded, get_fold()))
        if k > config.adapter.defaults["candidates"]:  # or the fallback would end each list
            config = replace(config, params={"candidates": k, **config.params})
    if encoded.rows.targets is not None:
        config = config.with_event_weights()
    return config.with_click_defaults() if encoded.clicks else config


def _choose_members(encoded: EncodedDataset, fold: Fold) -> tuple[ModelConfig, ...]:
    """Choose the native models that suit the data and its split."""
    size = fold.stats.sizes["likes"]
    params_by_name: dict[str, dict[str, Any]] = {"ease": {}}
    if fold.repeat_items:
        params_by_name |= {"buy_again": {}, "sequential_rules": {}}
    elif fold.is_chronological:
        params_by_name["sequential_rules"] = {}
        if size.items <= MAX_DENSE_ITEMS:
            params_by_name["sequential_ease"] = {}
    else:
        graph_model = "graph_filter" if size.users * size.rows <= MAX_GRAPH_WORK else "rp3beta"
        params_by_name |= {"ials": {}, graph_model: {}}
    if fold.test_period:
        params_by_name["recent"] = {}
    if encoded.item_features.n_columns or encoded.item_words.n_columns or encoded.item_clusters:
        params_by_name["content_knn"] = {"latest": 10} if fold.is_chronological else {}
    return tuple(
        parse_model_entry({"model": f"native.{name}", "params": params})
        for name, params in params_by_name.items()
    )
