"""Cornac's autoencoders, NeuMF and Poisson factorisation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal
from unittest.mock import patch

import numpy as np

from recarena_adapters import Adapter, Epochs, FactorAdapter, Factors, Pairs, Range, Train, param
from recarena_adapters.libraries.common import get_library_params, score_per_user
from recarena_adapters.neural import TORCH, TORCH_BUILD, NetworkAdapter, score_pairs

TOO_SMALL_NOTE = "Cornac's is {}, which is too small to compete"


class _EpochLoop:
    """Replaces Cornac's `trange` progress bar, which is its only hook between epochs."""

    def __init__(self, epochs: range, end_epoch: Callable[[], None]) -> None:
        self._epochs = epochs
        self._end_epoch = end_epoch

    def __iter__(self) -> Iterator[int]:
        for epoch in self._epochs:
            yield epoch
            self._end_epoch()

    def set_postfix(self, **_: Any) -> None: ...

    def close(self) -> None: ...


def _patch_epoch_loop(module: str, end_epoch: Callable[[], None]) -> AbstractContextManager:
    """Patch `trange` in `cornac.models.{module}` to call `end_epoch` after each iteration."""

    def create_loop(*bounds: int, **_: Any) -> _EpochLoop:
        return _EpochLoop(range(*bounds), end_epoch)

    return patch(f"cornac.models.{module}.trange", create_loop)


class _Cornac(Adapter):
    requires: ClassVar[Sequence[str]] = ("cornac==3.4.0", *TORCH)
    build = TORCH_BUILD
    imports: ClassVar[Sequence[str]] = ("torch", "torch._dynamo", "cornac")
    citation = (
        "Salah, Truong and Lauw (2020). Cornac: A Comparative Framework for Multimodal "
        "Recommender Systems. JMLR 21."
    )

    _model: Any

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        return score_per_user(pairs, lambda user, items: self._model.score(user)[items])

    def _train(self, model: Any, train: Train) -> None:
        from cornac.data import Dataset

        # Pass identity id maps, because `Dataset.from_uir` would renumber the ids.
        users, items = ({n: n for n in range(size)} for size in (train.n_users, train.n_items))
        rows = train.users.astype(np.int64), train.items.astype(np.int64), np.ones(len(train))
        self._model = model
        model.fit(Dataset(len(users), len(items), users, items, rows, seed=train.seed))


class MultVAE(_Cornac, NetworkAdapter):
    """A variational autoencoder with a multinomial likelihood (Liang et al., 2018): VAECF.

    Unlike the paper's, it has no dropout on its input, and does not anneal `beta`.
    """

    algorithm = "Mult-VAE"
    family = "neural"

    k: int = param(200, Range(16, 256, log=True), at_least=1, departure=TOO_SMALL_NOTE.format(10))
    hidden: int = param(
        600, Range(64, 600, log=True), at_least=1, departure=TOO_SMALL_NOTE.format(20)
    )
    beta: float = param(0.2, Range(0.1, 1.5, log=True), departure="Cornac's is 1, the paper's 0.2")
    learning_rate: float = param(0.001, Range(0.0003, 0.005, log=True), at_least=1e-9)
    batch_size: int = param(100, at_least=1)
    n_epochs: int = param(20, Epochs(4, 200), at_least=1, departure="Cornac's 100 overfits it")

    def make_network(self, train: Train) -> Any:
        from cornac.models.vaecf.vaecf import VAE

        return VAE(self.k, [train.n_items, self.hidden], "tanh", "mult")

    def inputs(self, train: Train) -> Any:
        return train.matrix()

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        from cornac.models import VAECF

        options = get_library_params(self, "hidden", "device")
        model = VAECF(**options, use_gpu=self.device != "cpu", seed=train.seed)
        model.vae = network
        with _patch_epoch_loop("vaecf.vaecf", self.end_epoch):
            self._train(model, train)

    def forward(self, network: Any, inputs: Any, users: np.ndarray) -> Any:
        return network.decode(network.encode(self.tensor(inputs[users]))[0])


class BiVAE(_Cornac, FactorAdapter):
    """A variational autoencoder of the users and one of the items (Truong et al., 2021)."""

    family = "neural"

    k: int = param(50, Range(16, 128, log=True), at_least=1, departure=TOO_SMALL_NOTE.format(10))
    hidden: int = param(
        100, Range(32, 256, log=True), at_least=1, departure=TOO_SMALL_NOTE.format(20)
    )
    likelihood: Literal["pois", "bern", "gaus"] = "pois"
    beta_kl: float = param(1.0, Range(0.2, 2, log=True))
    learning_rate: float = param(0.001, Range(0.0005, 0.01, log=True), at_least=1e-9)
    batch_size: int = param(100, at_least=1)
    # The minimum is high because accuracy stays near the popularity baseline for tens of epochs.
    n_epochs: int = param(100, Epochs(40, 500), at_least=1)

    def factorise(self, train: Train) -> Factors:
        import torch
        from cornac.models import BiVAECF

        torch.set_num_threads(train.threads)
        options = get_library_params(self, "hidden")
        matrix = train.matrix()
        model = BiVAECF(**options, encoder_structure=[self.hidden], use_gpu=False, seed=train.seed)

        def encode_means(encode: Callable, rows: Any) -> np.ndarray:
            starts = range(0, rows.shape[0], self.batch_size)
            batches = (
                torch.from_numpy(rows[start : start + self.batch_size].toarray())
                for start in starts
            )
            return np.vstack([encode(batch)[0].detach().numpy() for batch in batches])

        def get_factors() -> Factors:
            users = encode_means(model.bivae.encode_user, matrix)
            return Factors(users, encode_means(model.bivae.encode_item, matrix.T.tocsr()))

        with _patch_epoch_loop("bivaecf.bivae", lambda: self.end_epoch(get_factors)):
            self._train(model, train)
        return get_factors()

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        from scipy.special import logit

        return logit(super().library_scores(pairs))


class NeuMF(_Cornac, NetworkAdapter):
    """A weighted dot product beside a perceptron on the two vectors (He et al., 2017).

    Its `layers` are 8, 4, 2 and 1 times `num_factors`, as Cornac's defaults are.
    """

    algorithm = "NeuMF"
    family = "neural"

    num_factors: int = param(8, Range(8, 32, log=True), at_least=1)
    lr: float = param(0.001, Range(0.0005, 0.005, log=True), at_least=1e-9)
    reg: float = 0.0
    num_neg: int = param(4, at_least=1)
    batch_size: int = param(256, at_least=1)
    num_epochs: int = param(20, Epochs(3, 60), at_least=1)

    _layer_multipliers: ClassVar = np.array([8, 4, 2, 1])

    def make_network(self, train: Train) -> Any:
        from cornac.models.ncf import backend_pt

        self._n_items = train.n_items
        layers = (self.num_factors * self._layer_multipliers).tolist()
        return backend_pt.NeuMF(train.n_users, train.n_items, self.num_factors, layers)

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        from cornac import models

        options = get_library_params(self, "device")
        model = models.NeuMF(**options, backend="pytorch", verbose=False, seed=train.seed)
        model._build_model_pt = lambda: network
        # Cornac uses a GPU whenever CUDA is available, regardless of `device`.
        device_patch = patch("torch.cuda.is_available", lambda: self.device != "cpu")
        with device_patch, _patch_epoch_loop("ncf.recom_ncf_base", self.end_epoch):
            self._train(model, train)

    def forward(self, network: Any, inputs: Any, users: np.ndarray) -> Any:
        return score_pairs(
            lambda rows, items: network(self.tensor(users[rows]), self.tensor(items)),
            (len(users), self._n_items),
        )


class HPF(_Cornac, FactorAdapter):
    """Hierarchical Poisson factorisation (Gopalan, Hofman and Blei, 2015)."""

    k: int = param(5, Range(8, 100, log=True), at_least=1)
    max_iter: int = param(100, at_least=1)

    def factorise(self, train: Train) -> Factors:
        from cornac import models

        self._train(models.HPF(**get_library_params(self), seed=train.seed), train)
        return Factors(self._model.Theta, self._model.Beta)
