"""RecBole's general and sequential models, through one adapter.

The module's `__getattr__` creates the class of a model that has none here. Such a model searches
only `epochs`, and its other settings are RecBole's defaults.
"""

import os
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np

from recarena_adapters import Epochs, Pairs, Range, Sequences, Train, param
from recarena_adapters._numerics.windows import require_ordered_events, select_latest_windows
from recarena_adapters.arrays import encode_pair_keys
from recarena_adapters.libraries.common import get_library_params
from recarena_adapters.libraries.recbole_settings import list_config_keys
from recarena_adapters.neural import TORCH, TORCH_BUILD, NetworkAdapter, score_pairs

# Excluded: models that need a knowledge graph, attributes, faiss or pretraining.
GENERAL = (
    "ADMMSLIM", "BPR", "CDAE", "ConvNCF", "DGCF", "DiffRec", "DMF", "EASE", "ENMF", "FISM", "GCMC",
    "ItemKNN", "LINE", "MacridVAE", "MultiDAE", "NAIS", "NCEPLRec", "NGCF", "NNCF", "Pop",
    "RecVAE", "SGL", "SimpleX", "SLIMElastic", "SpectralCF",
)  # fmt: skip
SEQUENTIAL = (
    "BERT4Rec", "CORE", "FEARec", "GCSAN", "LightSANs", "NARM", "NextItNet", "RepeatNet", "SASRec",
    "SINE", "SRGNN", "STAMP",
)  # fmt: skip
# Sequential models with a user embedding, which cannot score a new user's history.
WITH_USER_VECTORS = (
    "Caser", "FOSSIL", "FPMC", "HGN", "HRM", "NPE", "SHAN", "TransRec",
)  # fmt: skip
OTHERS = (*GENERAL, *SEQUENTIAL, *WITH_USER_VECTORS)
PAIRWISE = ("FPMC", "TransRec")  # the other sequential models have a softmax, and no negatives
CLOSED_FORM = ("ADMMSLIM", "EASE", "ItemKNN", "NCEPLRec", "SLIMElastic")
# Graph models, and those whose epoch is one step for each 2,048 users, need RecBole's 300 epochs.
SLOW_TO_CONVERGE = (
    "CDAE", "DGCF", "DiffRec", "ENMF", "GCMC", "MacridVAE", "MultiDAE", "NGCF", "RecVAE", "SGL",
    "SpectralCF",
)  # fmt: skip
OPTIMIZERS = ("adagrad", "adam", "adamw", "rmsprop", "sgd", "sparse_adam")
FEWER_EPOCHS_NOTE = "RecBole's is 300, with early stopping; without that, so many may overfit"


class _RecBole(NetworkAdapter):
    """`config` takes the other settings that RecBole reads to build and train the model."""

    # Results and saved models may record 1.2.0, which imports kmeans-pytorch without declaring it.
    requires = ("recbole==1.2.1", "kmeans-pytorch==0.3", *TORCH)
    # Only RecBole's own tuner imports Ray, and its pinned version has no wheels from Python 3.12.
    build = replace(TORCH_BUILD, excludes=("ray",))
    imports = ("torch._dynamo", "recbole.config", "recbole.data", "recbole.trainer")
    citation = (
        "Zhao et al. (2021). RecBole: Towards a Unified, Comprehensive and Efficient Framework for "
        "Recommendation Algorithms. CIKM."
    )
    family = "neural"

    _name: ClassVar[str]
    _reads_order: ClassVar[bool] = False

    epochs: int = param(30, Epochs(5, 300), at_least=1, departure=FEWER_EPOCHS_NOTE)
    config: dict[str, Any] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "_name"):
            keys = list_config_keys(cls._name, cls._reads_order)
            config = replace(cls.parameters["config"], keys=keys)
            cls.parameters = {**cls.parameters, "config": config}

    def validate(self) -> None:
        # RecBole would use Adam for any other name.
        learner = (self.config or {}).get("learner", "adam")
        if str(learner).lower() not in OPTIMIZERS:
            raise ValueError(f"learner should be one of {', '.join(OPTIMIZERS)}, not {learner!r}")

    @classmethod
    def warm_up(cls) -> None:
        from scipy.sparse import dok_matrix

        # RecBole still calls these by the names that NumPy 2 and SciPy 1.13 removed.
        vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
        dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
        super().warm_up()

    def make_network(self, train: Train) -> Any:
        from recbole.config import Config
        from recbole.data import create_dataset, data_preparation
        from recbole.utils import get_model, init_seed

        events = train.sequences()
        rows = np.column_stack([events.users, events.items, np.arange(len(events.items))])
        # RecBole stores timestamps as float32, so use each event's index in its user's history.
        rows[:, 2] -= events.starts[events.users]
        if not self._reads_order:  # deduplicate pairs, as for other libraries' models
            keys = encode_pair_keys(events.users, events.items)
            rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
        with tempfile.TemporaryDirectory() as directory, patch("sys.argv", [""]):
            Path(directory, "data").mkdir()
            header = "user_id:token\titem_id:token\ttimestamp:float"
            np.savetxt(f"{directory}/data/data.inter", rows, "%d", "\t", header=header, comments="")
            config = Config(
                self._name, "data", config_dict=self._build_settings(directory, train.seed)
            )
            init_seed(train.seed, reproducibility=True)
            data = create_dataset(config)
            self._config, self._loader = config, data_preparation(config, data)[0]
        self._recbole_user_ids, self._recbole_item_ids = (
            data.token2id(field, np.arange(size).astype(str))
            for field, size in (("user_id", train.n_users), ("item_id", train.n_items))
        )
        return get_model(self._name)(config, self._loader._dataset)

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        from recbole.utils import get_trainer

        def report_epoch(*_: Any, **__: Any) -> tuple[float, dict]:
            self.end_epoch()
            return 0, {}  # a constant score ties with the best, so RecBole never stops early

        # RecBole writes its logs to the working directory.
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            trainer = get_trainer(self._config["MODEL_TYPE"], self._name)(self._config, network)
            trainer._valid_epoch = report_epoch
            trainer.fit(self._loader, valid_data=True, verbose=False, saved=False)
            trainer.tensorboard.close()

    def forward(self, network: Any, inputs: Any, users: np.ndarray) -> Any:
        query = self._build_query(inputs, users)
        try:
            return network.full_sort_predict(query).view(len(users), -1)[:, self._recbole_item_ids]
        except NotImplementedError:
            return score_pairs(
                lambda rows, items: self._predict_items(network, query[rows], items),
                (len(users), len(self._recbole_item_ids)),
            )

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        query = self._build_query(self._inputs, pairs.users)
        return self._evaluate(self._predict_items, query, pairs.items)

    def _predict_items(self, network: Any, query: Any, items: np.ndarray) -> Any:
        query["item_id"] = self.tensor(self._recbole_item_ids[items])
        return network.predict(query)

    def _build_query(self, inputs: Any, users: np.ndarray) -> Any:
        from recbole.data.interaction import Interaction

        return Interaction({"user_id": self.tensor(self._recbole_user_ids[users])})

    def _build_settings(self, directory: str, seed: int) -> dict[str, Any]:
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        # `eval_args` assigns every row to training; RecBole's default split trains on 80%.
        return {**get_library_params(self, "device", "config"), **(self.config or {})} | {
            "data_path": directory,
            "seed": seed,
            "gpu_id": "" if self.device == "cpu" else visible_devices,
            "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
            "eval_args": {"split": {"RS": [1.0, 0, 0]}, "order": "TO", "mode": "full"},
            "eval_step": 1,
        }


class _ClosedForm(_RecBole):
    epochs: int = param(
        1, at_least=1, departure="RecBole's is 300, but no epoch changes this model"
    )


class _SlowToConverge(_RecBole):
    # The minimum prevents early stopping while accuracy is still near the popularity baseline.
    epochs: int = param(300, Epochs(15, 300), at_least=1)


class _Sequential(_RecBole):
    family = "sequential"
    needs = "times"

    _reads_order = True

    @classmethod
    def _folds_in(cls) -> bool:
        return cls._name not in WITH_USER_VECTORS

    def make_network(self, train: Train) -> Any:
        self._events = require_ordered_events(train)
        return super().make_network(train)

    def inputs(self, train: Train) -> Sequences | None:
        return require_ordered_events(train) if self._folds_in() else None

    def _build_query(self, inputs: Any, users: np.ndarray) -> Any:
        from recbole.data.interaction import Interaction

        events = inputs or self._events
        width = self._config["MAX_ITEM_LIST_LENGTH"]
        starts, lengths = select_latest_windows(events, users, width)
        # Each row has a user's latest items, padded on the right with 0.
        is_event = np.arange(width) < lengths[:, None]
        event_indices = np.where(is_event, starts[:, None] + np.arange(width), 0)
        items = np.where(is_event, self._recbole_item_ids[events.items[event_indices]], 0)
        fields = {"item_id_list": items, "item_length": lengths}
        if not inputs:
            fields["user_id"] = self._recbole_user_ids[users]
        return Interaction({name: self.tensor(values) for name, values in fields.items()})

    def _build_settings(self, directory: str, seed: int) -> dict[str, Any]:
        is_pairwise = self._name in PAIRWISE or (self.config or {}).get("loss_type") == "BPR"
        sampling_defaults = {} if is_pairwise else {"train_neg_sample_args": None}
        return sampling_defaults | super()._build_settings(directory, seed)


class LightGCN(_SlowToConverge):
    """BPR on vectors that are averaged over the graph of positives (He et al., 2020)."""

    _name = algorithm = "LightGCN"
    family = "graph"

    embedding_size: int = param(64, Range(64, 256, log=True), at_least=1)
    n_layers: int = param(2, Range(1, 4), at_least=1)
    reg_weight: float = param(1e-5, Range(1e-4, 1e-1, log=True))
    learning_rate: float = param(0.001, Range(0.002, 0.02, log=True), at_least=1e-9)
    train_batch_size: int = param(2048, at_least=1)


class NeuMF(_RecBole):
    """A weighted dot product beside a perceptron on the two vectors (He et al., 2017)."""

    _name = algorithm = "NeuMF"

    mf_embedding_size: int = param(64, Range(16, 128, log=True), at_least=1)
    dropout_prob: float = param(0.1, Range(0, 0.5))
    learning_rate: float = param(0.001, Range(0.0005, 0.005, log=True), at_least=1e-9)
    train_batch_size: int = param(2048, at_least=1)


class MultiVAE(_SlowToConverge):
    """A variational autoencoder with a multinomial likelihood (Liang et al., 2018)."""

    _name = "MultiVAE"
    algorithm = "Mult-VAE"

    latent_dimension: int = param(128, at_least=2)
    dropout_prob: float = param(0.5, Range(0.4, 0.9))
    learning_rate: float = param(0.001, Range(0.0005, 0.005, log=True), at_least=1e-9)
    train_batch_size: int = param(2048, Range(64, 512, log=True), at_least=1)


class GRU4Rec(_Sequential):
    """A recurrent network over the user's latest items (Hidasi et al., 2016).

    RecBole makes a training example of every prefix of a history, so long ones are slow.
    """

    _name = algorithm = "GRU4Rec"

    embedding_size: int = param(64, at_least=1)
    hidden_size: int = param(128, at_least=1)
    MAX_ITEM_LIST_LENGTH: int = param(50, at_least=1)
    dropout_prob: float = param(0.3, Range(0.1, 0.6))
    learning_rate: float = param(0.001, Range(0.001, 0.01, log=True), at_least=1e-9)
    train_batch_size: int = param(2048, at_least=1)


class Pop(_ClosedForm):
    """RecBole's Pop, with its counts corrected to each item's number of users."""

    _name = "Pop"

    def make_network(self, train: Train) -> Any:
        network = super().make_network(train)
        item_ids = self._loader._dataset.inter_feat["item_id"]
        network.item_cnt[:, 0] = item_ids.bincount(minlength=network.n_items)
        network.max_cnt = network.item_cnt.max(dim=0).values
        return network

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        """Skip RecBole's loop, which counts each item once per batch and includes negatives."""


class SHAN(_Sequential):
    """RecBole's SHAN, corrected to rank from histories that are padded as in training."""

    _name = "SHAN"

    def _build_query(self, inputs: Any, users: np.ndarray) -> Any:
        query = self._loader.transform(None, super()._build_query(inputs, users))
        # `full_sort_predict` reads this field, which would otherwise be padded on the right.
        query["item_id_list"] = query[self._config["INVERSE_ITEM_SEQ"]]
        return query


def __getattr__(name: str) -> type:
    if name not in OTHERS:
        raise AttributeError(name)
    base: type = _RecBole if name in GENERAL else _Sequential
    if name in CLOSED_FORM:
        base = _ClosedForm
    elif name in SLOW_TO_CONVERGE:
        base = _SlowToConverge
    attributes = {"__module__": __name__, "__doc__": f"RecBole's {name}.", "_name": name}
    return globals().setdefault(name, type(name, (base,), attributes))
