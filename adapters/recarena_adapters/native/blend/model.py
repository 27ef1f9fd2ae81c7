from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from recarena_adapters import Adapter, Range, Size, Train, Unsuited, param
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters._ranking.view import build_model_view, fold_in
from recarena_adapters.arrays import as_dense, build_dense_index, build_id_mask
from recarena_adapters.base import copy_with
from recarena_adapters.native.baselines import Popular, Recent
from recarena_adapters.native.content_knn import ContentKNN
from recarena_adapters.native.pure_svd import PureSVD
from recarena_adapters.native.rp3beta import RP3Beta

MODELS: dict[str, type[Adapter]] = {
    "rp3beta": RP3Beta,
    "content_knn": ContentKNN,
    "pure_svd": PureSVD,
    "recent": Recent,
    "popular": Popular,
}


@dataclass(frozen=True)
class _Member:
    model: Adapter
    weight: float
    user_index: np.ndarray  # the model's index for each of the blend's users, or -1
    items: np.ndarray  # the blend's index for each of the model's items


class Blend(Adapter):
    """A weighted average of native models.

    score(u, i) = sum over models m of w_m (s_m(u, i) - lowest) / deviation, over the sum of w_m

    The lowest score and the standard deviation are those of m's scores for u, which puts all
    models on one scale. What a model cannot score counts as its lowest, so the others decide. Each
    parameter is the weight of the model of that name, fitted with its defaults. A model that
    needs what the data lacks is left out.
    """

    family = "ensembles"
    citation = "Burke (2002). Hybrid Recommender Systems: Survey and Experiments. UMUAI 12(4)."

    rp3beta: float = param(1.0)
    content_knn: float = param(0.5, Range(0.02, 5, log=True))
    pure_svd: float = param(0.0, Range(0, 3))
    recent: float = param(0.0, Range(0, 2))
    popular: float = param(0.0)

    _state_attributes: ClassVar = {"members": "_members", "item_count": "_n_items"}

    def validate(self) -> None:
        if not self._weights:
            raise ValueError(f"give a weight above 0 to one of {', '.join(MODELS)}")

    @classmethod
    def warm_up(cls) -> None:
        PureSVD.warm_up()
        warm_up_kernels(cls())

    @property
    def scores_cold(self) -> bool:
        return any(MODELS[name]().scores_cold for name in self._weights)

    def memory_needed(self, size: Size) -> int:
        return sum(MODELS[name]().memory_needed(size) for name in self._weights)

    def fit(self, train: Train) -> None:
        train_data = _as_train_data(train)
        self._n_items = train.n_items
        self._members: list[_Member] = []
        skip_reasons = []
        for name, weight in self._weights.items():
            model = MODELS[name]()
            view = build_model_view(model, train_data, train.seed, train.threads)
            try:
                model.fit(view.train)
            except Unsuited as reason:
                skip_reasons.append(f"{name}: {reason}")
            else:
                items = np.flatnonzero(view.item_index >= 0).astype(np.uint32)
                self._members.append(_Member(model, weight, view.user_index, items))
        if not self._members:
            raise Unsuited("; ".join(skip_reasons))

    def score(self, users: np.ndarray) -> np.ndarray:
        from recarena_adapters.native.blend.kernels import add_standardised

        total = np.full((len(users), self._n_items), np.nan, np.float32)
        total_weight = sum(member.weight for member in self._members)
        for member in self._members:
            member_users = member.user_index[users]
            rows = np.flatnonzero(member_users >= 0)
            scores = as_dense(member.model.score(member_users[rows]))
            scores = np.ascontiguousarray(scores, np.float32)
            add_standardised(scores, member.weight / total_weight, rows, member.items, total)
        return total

    def fold_in(self, histories: Train) -> Adapter:
        members = []
        rows = _as_train_data(histories)
        for member in self._members:
            item_index = build_dense_index(build_id_mask(member.items, self._n_items))
            model, user_index = fold_in(member.model, rows, item_index)
            if model:
                members.append(replace(member, model=model, user_index=user_index))
        return copy_with(self, _members=members)

    @property
    def _weights(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in MODELS if getattr(self, name) > 0}


def _as_train_data(train: Train) -> TrainData:
    """Convert `train`, so that `build_model_view` can build each member's view of it."""
    return TrainData(
        users=train.users,
        items=train.items,
        ratings=train.ratings,
        counts=train.counts,
        times=train.times,
        positives=np.ones(len(train), bool),
        catalogue=np.ones(train.n_items, bool),
        scale=train.scale,
        user_features=train.user_features,
        item_features=train.item_features,
        item_words=train.item_words,
        item_vectors=train.item_vectors,
    )
