"""RecTools' transformers, which learn from each user's items in time order."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import Epochs, Pairs, Range, Sequences, Train, Unsuited, param
from recarena_adapters._numerics.windows import require_ordered_events
from recarena_adapters.libraries.common import get_library_params
from recarena_adapters.neural import TORCH, NetworkAdapter

GPU_DEFAULT_NOTE = "RecTools' is {}, which is meant for a GPU"


class _Transformer(NetworkAdapter):
    """Trains on each user's latest `session_max_len` items, and cannot score any other item."""

    requires = ("rectools[torch]==0.19.0", *TORCH)
    imports = ("torch._dynamo", "pytorch_lightning", "rectools.models")
    citation = "MTS. RecTools: a library to build recommendation systems."
    family = "sequential"
    needs = "times"

    _class_name: ClassVar[str]

    n_factors: int = param(64, at_least=1, departure=GPU_DEFAULT_NOTE.format(256))
    n_heads: int = param(1, at_least=1, departure=GPU_DEFAULT_NOTE.format(4))
    n_blocks: int = param(2, at_least=1)
    session_max_len: int = param(100, at_least=2)
    dropout_rate: float = param(0.2, Range(0.1, 0.5))
    loss: Literal["softmax", "sampled_softmax", "BCE", "gBCE"] = "softmax"
    n_negatives: int = param(1, at_least=1)
    lr: float = param(0.001, Range(0.001, 0.01, log=True), at_least=1e-9)
    batch_size: int = param(128, at_least=1)
    epochs: int = param(20, Epochs(8, 200), at_least=1, departure="RecTools' 3 barely starts it")

    def validate(self) -> None:
        if self.n_factors % self.n_heads:
            raise ValueError(f"n_heads ({self.n_heads}) must divide n_factors ({self.n_factors})")

    def make_network(self, train: Train) -> Any:
        import pandas as pd
        from rectools import models
        from rectools.dataset import Dataset

        events = require_ordered_events(train)
        if np.diff(events.starts).max() < 2:
            raise Unsuited("it needs users with two events or more")
        times = pd.to_datetime(np.arange(len(events.items)), unit="s")  # only their order is read
        rows = {"user_id": events.users, "item_id": events.items, "weight": 1, "datetime": times}
        self._dataset = Dataset.construct(pd.DataFrame(rows))
        model = getattr(models, self._class_name)(
            **self._build_options(), get_trainer_func=_skip_trainer
        )
        model._build_model_from_dataset(self._dataset)
        item_id_map = model.data_preparator.item_id_map
        first_token = model.data_preparator.n_item_extra_tokens
        self._item_tokens = np.zeros(train.n_items, int)  # unknown items keep the padding token, 0
        self._item_tokens[item_id_map.external_ids[first_token:].astype(int)] = np.arange(
            first_token, item_id_map.size
        )
        self._model = model
        return model.lightning_model

    def inputs(self, train: Train) -> Sequences:
        return require_ordered_events(train)

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        from pytorch_lightning import Trainer
        from pytorch_lightning.callbacks import LambdaCallback

        np.random.seed(train.seed)  # noqa: NPY002 (BERT4Rec masks by NumPy's global state)
        Trainer(
            accelerator="cpu" if self.device == "cpu" else "gpu",
            devices=1,
            max_epochs=self.epochs,
            callbacks=[LambdaCallback(on_train_epoch_end=lambda *_: self.end_epoch())],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(network, self._model.data_preparator.get_dataloader_train())
        network.to(self.device)  # Lightning leaves it on the CPU
        self._model.is_fitted = True

    def forward(self, network: Any, events: Sequences, users: np.ndarray) -> Any:
        tokens = [
            self._item_tokens[events.items[events.starts[user] : events.starts[user + 1]]]
            for user in users
        ]
        sessions = [
            (user_tokens[user_tokens > 0].tolist() or [0], None, None) for user_tokens in tokens
        ]
        collate: Callable = self._model.data_preparator._collate_fn_recommend
        batch = {name: values.to(self.device) for name, values in collate(sessions).items()}
        backbone = network.torch_model
        items = backbone.item_model.get_all_embeddings()
        states = backbone.encode_sessions(batch, items)[:, -1]
        scores = backbone.similarity_module(states, items[self._item_tokens])
        is_unknown = (self._item_tokens == 0) | np.array(
            [[not user_tokens.any()] for user_tokens in tokens]
        )
        return scores.masked_fill(self.tensor(is_unknown), np.nan)

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        users = np.unique(pairs.users)
        item_count = len(self._item_tokens)
        lists = self._model.recommend(users, self._dataset, item_count, filter_viewed=False)
        scores = lists.set_index(["user_id", "item_id"])["score"]
        return scores.reindex([*zip(pairs.users, pairs.items, strict=True)]).to_numpy()

    def _build_options(self) -> dict[str, Any]:
        return get_library_params(self, "device")


def _skip_trainer() -> None:
    """Create no trainer: RecTools' default uses any available GPU and cannot call `end_epoch`."""


class SASRec(_Transformer):
    """Causal self-attention, trained to predict each next item (Kang and McAuley, 2018)."""

    _class_name = "SASRecModel"
    algorithm = "SASRec"


class BERT4Rec(_Transformer):
    """Self-attention in both directions, trained to predict masked items (Sun et al., 2019)."""

    _class_name = "BERT4RecModel"
    algorithm = "BERT4Rec"

    mask_prob: float = param(0.15, Range(0.15, 0.6), at_least=0.01)


class HSTU(_Transformer):
    """Gated attention with relative positions, scored by the cosine (Zhai et al., 2024).

    Attention by relative time is off: it needs the time of the request, which is a test row's.
    """

    _class_name = "HSTUModel"

    logits_t: float = param(
        0.05,
        Range(0.02, 0.3, log=True),
        at_least=1e-3,
        departure="RecTools' temperature of 1 leaves a softmax of cosines nearly flat",
    )

    def _build_options(self) -> dict[str, Any]:
        options = get_library_params(self, "device", "logits_t") | {
            "relative_time_attention": False
        }
        return options | {"lightning_module_kwargs": {"logits_t": self.logits_t}}
