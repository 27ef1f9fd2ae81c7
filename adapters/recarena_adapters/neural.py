"""Training, scoring and saving for every model that is a PyTorch network."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from recarena_adapters.arrays import BLOCK_USERS, iter_slices
from recarena_adapters.base import Adapter, Build, ModelError, copy_with
from recarena_adapters.data import Train
from recarena_adapters.parameters import Epochs, Range, param

# Options of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
STEPS_PER_AVERAGE = 4
PAIRS_PER_BATCH = 1 << 13
TORCH = ("torch==2.16.0",)
TORCH_BUILD = Build(
    size="1 GB, or 6 GB on Linux if PyTorch's CPU build is not available",
    mend="PyTorch takes several GB",
)


def score_pairs(score: Callable[[np.ndarray, np.ndarray], Any], shape: tuple[int, int]) -> Any:
    """Fill a tensor of `shape` from `score(rows, columns)`, a batch of cells at a time."""
    import torch

    batches = iter_slices(shape[0] * shape[1], PAIRS_PER_BATCH)
    cells = (np.divmod(np.arange(batch.start, batch.stop), shape[1]) for batch in batches)
    return torch.cat([score(*batch_cells).flatten() for batch_cells in cells]).view(shape)


class NetworkAdapter(Adapter):
    """A model whose state is a network's weights. Subclasses supply the training loop."""

    requires: ClassVar[Sequence[str]] = TORCH
    build = TORCH_BUILD
    imports: ClassVar[Sequence[str]] = ("torch",)
    family = "neural"
    _scores_need_library = True

    device: str = param("cpu", pattern=r"cpu|cuda|cuda:\d+|mps")

    _network: Any = None
    _state_attributes: ClassVar = {"network_weights": "_weights", "network_inputs": "_inputs"}

    @classmethod
    def warm_up(cls) -> None:
        # glibc maps each large tensor anew, and the page faults take up to half of an epoch.
        if platform.libc_ver()[0] == "glibc":
            for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
                ctypes.CDLL(None).mallopt(option, value)
        super().warm_up()

    def make_network(self, train: Train) -> Any:
        """Create the `torch.nn.Module`. Loading a saved model calls this again."""
        raise NotImplementedError(f"{type(self).__name__} must define make_network(train)")

    def inputs(self, train: Train) -> Any:
        """Build the network's input for each user, such as `train.matrix()`.

        Overriding this enables fold-in, so the network must depend on a user only through these
        inputs. A network with user embeddings keeps the default, None.
        """
        return None

    def forward(self, network: Any, inputs: Any, users: np.ndarray) -> Any:
        """Score every item for `users`, as a tensor. Gradients and dropout are off."""
        raise NotImplementedError(
            f"{type(self).__name__} must define forward(network, inputs, users)"
        )

    def tensor(self, array: Any) -> Any:
        """Move a dense or sparse array to the device: integers as int64, and others as float32."""
        import torch

        array = array.toarray() if hasattr(array, "toarray") else np.asarray(array)
        dtype = {"b": bool, "i": np.int64, "u": np.int64}.get(array.dtype.kind, np.float32)
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.device)

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        """Run the epochs, with a call of `end_epoch` after each."""
        raise NotImplementedError

    def repeats(self, threads: int) -> bool:
        return threads == 1 and self.device == "cpu"

    def fit(self, train: Train) -> None:
        import torch

        if self.device.startswith("cuda") and not torch.cuda.is_available():
            raise ModelError(f"`device` is {self.device!r}, but PyTorch finds no GPU")
        torch.set_num_threads(train.threads)
        torch.manual_seed(train.seed)
        self._network = self.make_network(train).to(self.device)
        self._inputs = self.inputs(train)
        self.train_network(self._network, self._inputs, train)
        state = self._network.state_dict()
        self._weights = {name: values.cpu().numpy() for name, values in state.items()}

    def score(self, users: np.ndarray) -> np.ndarray:
        batches = iter_slices(len(users), BLOCK_USERS)
        return np.vstack(
            [self._evaluate(self.forward, self._inputs, users[batch]) for batch in batches]
        )

    def fold_in(self, histories: Train) -> Self | None:
        if self._inputs is None:
            return None
        return copy_with(self, _network=self._ensure_network(), _inputs=self.inputs(histories))

    @classmethod
    def _folds_in(cls) -> bool:
        return cls.inputs is not NetworkAdapter.inputs or cls.fold_in is not NetworkAdapter.fold_in

    def _evaluate(self, function: Any, *arguments: Any) -> np.ndarray:
        """Call `function(network, *arguments)` in evaluation mode, and return a NumPy array."""
        import torch

        network = self._ensure_network()
        was_training = network.training
        # Scoring between epochs must not advance the random number generator of training.
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            network.eval()
            values = function(network, *arguments).cpu().numpy()
        network.train(was_training)
        return values

    def _ensure_network(self) -> Any:
        """Return the network, rebuilding it from the saved weights on first use after loading."""
        import torch

        if self._network is None:
            if not torch.cuda.is_available():
                self.device = "cpu"
            network = self.make_network(self._training_set())
            network.load_state_dict({n: torch.tensor(v) for n, v in self._weights.items()})
            self._network = network.to(self.device)
        return self._network


class TorchAdapter(NetworkAdapter):
    """A PyTorch model that implements `make_network`, `losses`, `forward` and optionally `inputs`.

    It inherits the seeding, the loop with Adam, early stopping, the `device`, saving and, if it
    has `inputs`, an exact fold-in. If `averaging` is above 0, scoring uses a moving average of the
    weights over about that many epochs, which is usually more accurate than the final weights.

    Examples
    --------
    >>> class Autoencoder(TorchAdapter):
    ...     def make_network(self, train):
    ...         from torch import nn
    ...         return nn.Sequential(nn.Linear(train.n_items, 32), nn.Linear(32, train.n_items))
    ...     def inputs(self, train):
    ...         return train.matrix()
    ...     def forward(self, network, matrix, users):
    ...         return network(self.tensor(matrix[users]))
    ...     def losses(self, network, matrix, train, rng):
    ...         for users in np.array_split(rng.permutation(train.n_users), 10):
    ...             scores = self.forward(network, matrix, users)
    ...             yield -(scores.log_softmax(1) * self.tensor(matrix[users])).mean()
    >>> sorted(Autoencoder.parameters)
    ['averaging', 'device', 'epochs', 'learning_rate', 'weight_decay']
    """

    # Building an optimiser imports this, which takes seconds.
    imports: ClassVar[Sequence[str]] = ("torch", "torch._dynamo")

    epochs: int = param(30, Epochs(2, 300), at_least=1)
    learning_rate: float = param(0.001, Range(0.0003, 0.01, log=True), at_least=1e-9)
    weight_decay: float = param(0.0)
    averaging: float = param(0.0)

    def losses(
        self, network: Any, inputs: Any, train: Train, rng: np.random.Generator
    ) -> Iterator[Any]:
        """Yield the loss of each batch of one epoch. The optimiser takes a step after each."""
        raise NotImplementedError(
            f"{type(self).__name__} must define losses(network, inputs, train, rng)"
        )

    def train_network(self, network: Any, inputs: Any, train: Train) -> None:
        from copy import deepcopy

        import torch

        torch.set_flush_denormal(True)  # Adam's moments of rare ids decay to slow denormals
        training_network = deepcopy(network) if self.averaging else network
        optimiser = torch.optim.AdamW(
            training_network.parameters(),
            self.learning_rate,
            weight_decay=self.weight_decay,
            fused=True,
        )
        rng = np.random.default_rng(train.seed)
        step_count = 0
        tensor_pairs = [
            *zip(network.state_dict().values(), training_network.state_dict().values(), strict=True)
        ]
        averaged_pairs = [
            pair for pair in tensor_pairs if self.averaging and pair[0].is_floating_point()
        ]
        for epoch in range(self.epochs):
            # Shorten the window in early epochs, to exclude the untrained weights.
            window_steps = min(self.averaging, epoch / 4) * step_count / max(epoch, 1)
            for loss in self.losses(training_network.train(), inputs, train, rng):
                if not loss.isfinite():
                    raise ModelError("diverged: its loss is not finite; try a lower learning rate")
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                step_count += 1
                if step_count % STEPS_PER_AVERAGE == 0 or window_steps < STEPS_PER_AVERAGE:
                    for mean, latest in averaged_pairs:
                        mean.lerp_(latest, min(STEPS_PER_AVERAGE / (window_steps or 1), 1))
            self.end_epoch()
