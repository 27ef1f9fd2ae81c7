"""A pipeline that is fitted on all the data, and answers in the caller's own ids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recarena.data.io.ids import find_ids, format_ids
from recarena.errors import InputError
from recarena.execution.session import ModelSession
from recarena.models.member_lists import get_member_list_length, join_member_lists
from recarena.protocol.context import ContextEncoder
from recarena.protocol.fallback import RatingFallback
from recarena.protocol.outputs import build_top_k_frame
from recarena.serving.context import encode_query_context
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.histories import HistoryEncoder
from recarena.serving.id_mapping import IdMapping
from recarena_adapters import Context, Pairs
from recarena_adapters.arrays import build_id_mask
from recarena_adapters.interface import (
    ClassRef,
    Histories,
    PairQuery,
    Query,
    Session,
    TopK,
    TrainData,
)


class AdapterCode(NamedTuple):
    ref: ClassRef
    requires: list[str]


class ListOptions(NamedTuple):
    k: int
    allowed_items: pd.Index | None = None
    exclude_seen: bool | None = None  # None follows the protocol
    excluded_pairs: pd.DataFrame | None = None


class ModelMetadata(BaseModel, frozen=True, defer_build=True):
    name: str  # for a built-in model, its name in the registry
    params: dict[str, Any]
    predicts_ratings: bool
    python: str = ""
    packages: dict[str, str] = {}


@dataclass(frozen=True)
class FittedModel:
    """The last stage of a pipeline. A reranker holds the first stage as its `members`."""

    session: ModelSession
    metadata: ModelMetadata
    protocol: FitProtocol  # resolved
    users: IdMapping
    items: IdMapping
    train_data: TrainData  # with the unknown user and item
    context: ContextEncoder
    locate_code: Callable[[], AdapterCode]
    members: Mapping[str, FittedModel] = field(default_factory=dict)

    def close(self) -> None:
        for model in (self, *self.members.values()):
            model.session.close()

    def predict(
        self, users: pd.Index, items: pd.Index, times: np.ndarray | None, context: Any = None
    ) -> np.ndarray:
        """Predict a rating for each pair. An argument of length 1 applies to every pair."""
        encoded_context = self._encode_context(context, times)
        columns = {"users": self.users.encode(users), "items": self.items.encode(items)}
        if times is not None:
            columns["times"] = times
        if encoded_context:
            columns["context"] = np.arange(len(encoded_context.cells))
        columns = _broadcast_columns(columns)
        if encoded_context:
            encoded_context = encoded_context.take(columns["context"])
        pairs = Pairs(columns["users"], columns["items"], columns.get("times"), encoded_context)
        predictions = self.session.call(Session.predict, PairQuery(pairs))
        assert predictions is not None
        return self._fallback.complete(predictions, pairs)

    def recommend(self, users: pd.Index, options: ListOptions, context: Any = None) -> pd.DataFrame:
        encoded_context = self._encode_context(context, None)
        if encoded_context and len(encoded_context.cells) != 1:
            raise InputError("all the lists of one call share a context; give one value by field")
        query = self._build_query(users, self.users.encode(users), options, context=encoded_context)
        lists = self.answer_query(query)
        return build_top_k_frame(users, self.items.values, lists.items, lists.scores)

    def recommend_for(
        self, histories: Mapping[Any, Any] | pd.DataFrame, options: ListOptions
    ) -> pd.DataFrame:
        if isinstance(histories, Mapping):
            encoded = self._history_encoder.encode_lists(histories)
        else:
            encoded = self._history_encoder.encode_frame(histories)
        if options.exclude_seen is None and encoded.is_current:
            options = options._replace(exclude_seen=True)
        codes = np.arange(len(encoded.names), dtype=np.int32)
        lists = self.answer_query(
            self._build_query(encoded.names, codes, options, encoded.histories)
        )
        frame = build_top_k_frame(encoded.names, self.items.values, lists.items, lists.scores)
        frame.attrs["unknown_items"] = encoded.unknown_item_count
        return frame

    def find_similar_items(self, items: pd.Index, options: ListOptions) -> pd.DataFrame:
        allowed = self._mask_items(options.allowed_items)
        lists = self.answer_query(
            Query(self.items.encode(items), options.k, "items", allowed=allowed)
        )
        lists.items[np.isnan(lists.scores)] = -1  # the fallback's items are popular, not similar
        return build_top_k_frame(
            items, self.items.values, lists.items, lists.scores, ("item", "similar")
        )

    def get_vectors(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        arrays = self.session.call(Session.get_vectors)
        if arrays is None:
            raise InputError(f"{self.metadata.name} is not a factor model, so it has no vectors")
        users, user_vectors, items, item_vectors = arrays
        return (
            pd.DataFrame(user_vectors, self.users.values[users].rename("user"), copy=True),
            pd.DataFrame(item_vectors, self.items.values[items].rename("item"), copy=True),
        )

    def get_tables(self) -> dict[str, pd.DataFrame]:
        return {
            title: pd.DataFrame(table.values, table.rows, table.columns)
            for title, table in self.session.call(Session.get_tables).items()
        }

    def answer_query(self, query: Query) -> TopK:
        """Run `query` through the members, if there are any, and then through this model."""
        if self.items.is_anonymous:
            raise InputError("this model's data has no item column to rank; use predict()")
        if query.k > len(self.items.text):
            query = replace(query, k=len(self.items.text))
        if self.members and query.subject == "users":
            member_query = replace(query, k=get_member_list_length(self.metadata.params))
            lists = [member.answer_query(member_query) for member in self.members.values()]
            query = replace(
                query, member_lists=join_member_lists([*self.members], query.ids, lists)
            )
        top_k = self.session.call(Session.recommend, query)
        if top_k is None:
            action = "find similar items" if query.subject == "items" else "score a history"
            raise InputError(
                f"{self.metadata.name} cannot {action}; factor and item-item models can"
            )
        return top_k

    def _build_query(
        self,
        names: pd.Index,
        codes: np.ndarray,
        options: ListOptions,
        histories: Histories | None = None,
        context: Context | None = None,
    ) -> Query:
        """Ask for a list for each of `codes`, which the caller knows as `names`."""
        pairs = options.excluded_pairs
        return Query(
            codes,
            options.k,
            histories=histories,
            context=context,
            seen_items=self.protocol.choose_seen_items(options.exclude_seen),
            excluded=None if pairs is None else self._encode_exclusions(names, pairs),
            allowed=self._mask_items(options.allowed_items),
        )

    def _encode_exclusions(self, names: pd.Index, frame: pd.DataFrame) -> Pairs:
        """Convert the rows of `frame` to pairs of an index in `names` and an item's code."""
        data_columns = self.protocol.data.options.get("columns", {})
        columns = [data_columns.get("user"), data_columns.get("item")]
        if not {*columns} <= {*frame.columns}:
            columns = ["user", "item"]
        if not {*columns} <= {*frame.columns}:
            raise InputError(
                f"`exclude` needs the columns user and item, but has {[*frame.columns]}"
            )
        name_codes, distinct_names = pd.factorize(format_ids(names))
        excluded = pd.DataFrame(
            {
                "name": find_ids(distinct_names, frame[columns[0]].tolist()),
                "item": self.items.encode(frame[columns[1]]),
            }
        )
        pairs = pd.DataFrame({"name": name_codes}).reset_index().merge(excluded)
        return Pairs(pairs["index"].to_numpy(np.int32), pairs["item"].to_numpy(np.int32))

    def _encode_context(self, values: Any, times: np.ndarray | None) -> Context | None:
        has_context = self.train_data.event_context is not None
        if values is None and not has_context:
            return None
        context = encode_query_context(self.context, values, times)  # refuses unknown fields
        return context if has_context else None

    def _mask_items(self, items: pd.Index | None) -> np.ndarray | None:
        if items is None:
            return None
        mask = build_id_mask(self.items.encode(items), self.train_data.n_items)
        mask[self.items.unknown_code] = False
        if len(items) and not mask.any():
            raise InputError(f"`items` has no item that the model knows, such as {items[0]!r}")
        return mask

    @cached_property
    def _history_encoder(self) -> HistoryEncoder:
        return HistoryEncoder(self.users, self.items, self.train_data, self.protocol)

    @cached_property
    def _fallback(self) -> RatingFallback:
        return RatingFallback(self.train_data)


def _broadcast_columns(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Repeat each column of length 1 to the length that all the others must share."""
    lengths = {name: len(column) for name, column in columns.items() if len(column) != 1}
    first_name, length = next(iter(lengths.items()), ("", 1))
    for name, other_length in lengths.items():
        if other_length != length:
            raise InputError(
                f"`{first_name}` has length {length} but `{name}` has length {other_length}"
            )
    return {name: np.broadcast_to(column, length).copy() for name, column in columns.items()}
