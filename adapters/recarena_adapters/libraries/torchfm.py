"""torchfm's networks for clicks and ratings. `TorchAdapter` supplies the training loop."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import Epochs, Pairs, Range, TorchAdapter, Train, param
from recarena_adapters.arrays import iter_slices
from recarena_adapters.neural import PAIRS_PER_BATCH, TORCH
from recarena_adapters.pointwise import RowDesign, predict_all

LABEL_DECIMALS = 5


class _TorchFM(TorchAdapter):
    """The output is a probability, or a min-max scaled rating, fitted by cross-entropy."""

    learns_from: Literal["likes", "ratings"] = "ratings"
    requires = ("torchfm==0.7.0", *TORCH)
    imports = (*TorchAdapter.imports, "torchfm.layer", "scipy.sparse")
    citation = "pytorch-fm: factorization machine models in PyTorch."
    family = "factorisation machines"
    _takes_unknown_ids = True

    embed_dim: int = param(16, at_least=1)
    hidden: int = param(128, at_least=1)
    layers: int = param(2, at_least=1)
    dropout: float = param(0.2, Range(0.05, 0.5))
    embedding_penalty: float = param(0.01, Range(0.001, 0.1, log=True))
    learning_rate: float = param(0.003, Range(0.001, 0.01, log=True), at_least=1e-9)
    batch_size: int = param(2048, at_least=2)
    epochs: int = param(15, Epochs(4, 100), at_least=1)
    averaging: float = param(2.0)
    features: bool = True
    context: bool = True

    _state_attributes: ClassVar = {
        "design": "_design",
        "min_rating": "_min_rating",
        "rating_range": "_rating_range",
    }

    @property
    def scores_cold(self) -> bool:
        return self.features

    def make_network(self, train: Train) -> Any:
        from recarena_adapters.libraries.torchfm_layers import replace_input_layers

        assert train.scale
        context = train.observations()[0].context if self.context else None
        self._design = design = RowDesign.from_train(train, self.features, context)
        self._min_rating = train.scale[0]
        self._rating_range = (train.scale[1] - train.scale[0]) or 1
        network = self._create_module([1] * (2 + design.n_context), [self.hidden] * self.layers)
        return replace_input_layers(network, len(design.fields), self.embed_dim)

    def losses(self, network: Any, _: Any, train: Train, rng: np.random.Generator) -> Iterator[Any]:
        from torch.nn.functional import binary_cross_entropy

        pairs, ratings = train.observations()
        # Round, because Adam amplifies floating-point error that depends on the ratings' unit.
        labels = ((ratings.astype(float) - self._min_rating) / self._rating_range).round(
            LABEL_DECIMALS
        )
        segments = self._design.build_block_matrix(pairs)
        for rows in np.array_split(rng.permutation(len(pairs)), -(-len(pairs) // self.batch_size)):
            outputs = self._compute_outputs(network, segments, pairs.take(rows))
            penalty = self.embedding_penalty / 2 * network.embedding.weight.square().sum()
            yield binary_cross_entropy(outputs, self.tensor(labels[rows])) + penalty

    def predict(self, pairs: Pairs) -> np.ndarray:
        segments = self._design.build_block_matrix(pairs)
        batches = iter_slices(len(pairs), PAIRS_PER_BATCH)
        outputs = [
            self._evaluate(self._compute_outputs, segments, pairs.take(batch)) for batch in batches
        ]
        return self._min_rating + self._rating_range * np.concatenate(outputs, dtype=float)

    def score(self, users: np.ndarray) -> np.ndarray:
        return predict_all(self, self._design.items.shape[0], users)

    def _compute_outputs(self, network: Any, segments: Any, pairs: Pairs) -> Any:
        """Run `network` on `pairs`, passing their rows of `segments` as a `Batch`."""
        rows = segments[self._design.encode_blocks(pairs).ravel()]
        return network((len(pairs), *map(self.tensor, (rows.indices, rows.indptr[:-1], rows.data))))

    def _create_module(self, field_sizes: list[int], layer_sizes: list[int]) -> Any:
        raise NotImplementedError


class DeepFM(_TorchFM):
    """A factorisation machine beside a perceptron on the same vectors (Guo et al., 2017)."""

    def _create_module(self, field_sizes: list[int], layer_sizes: list[int]) -> Any:
        from torchfm.model.dfm import DeepFactorizationMachineModel

        return DeepFactorizationMachineModel(field_sizes, self.embed_dim, layer_sizes, self.dropout)


class NFM(_TorchFM):
    """A perceptron on the sum of the fields' pairwise products (He and Chua, 2017)."""

    def _create_module(self, field_sizes: list[int], layer_sizes: list[int]) -> Any:
        from torchfm.model.nfm import NeuralFactorizationMachineModel

        return NeuralFactorizationMachineModel(
            field_sizes, self.embed_dim, layer_sizes, [self.dropout] * 2
        )


class DCN(_TorchFM):
    """Layers that cross the fields' vectors, beside a perceptron (Wang et al., 2017)."""

    cross_layers: int = param(3, at_least=1)

    def _create_module(self, field_sizes: list[int], layer_sizes: list[int]) -> Any:
        from torchfm.model.dcn import DeepCrossNetworkModel

        return DeepCrossNetworkModel(
            field_sizes, self.embed_dim, self.cross_layers, layer_sizes, self.dropout
        )
