"""Gathering the lists of a pipeline's candidate models for its reranker."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recarena_adapters.interface import MemberLists, TopK

DEPTH_FACTOR = 3  # a member's longer list also gives its scores for the others' candidates


def get_member_list_length(reranker_params: Mapping[str, Any]) -> int:
    return DEPTH_FACTOR * reranker_params["candidates"]


def join_member_lists(
    names: Sequence[str], users: np.ndarray, lists: Sequence[TopK]
) -> MemberLists:
    items = np.array([top_k.items for top_k in lists])
    scores = np.array([top_k.scores for top_k in lists], np.float32)
    return MemberLists(tuple(names), users, items, scores)
