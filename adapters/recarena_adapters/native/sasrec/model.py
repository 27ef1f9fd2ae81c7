from collections.abc import Iterator
from typing import Any

import numpy as np

from recarena_adapters import Epochs, Range, Sequences, Size, TorchAdapter, Train, param
from recarena_adapters._numerics.windows import (
    pad_windows,
    require_ordered_events,
    select_latest_windows,
    tile_windows,
)

NEGATIVES_POWER = 0.5  # an item is sampled in proportion to its event count to this power
MAX_TARGET_COUNT = 3  # per position
EXCLUDED_LOGIT = -30.0  # a lower logit would only make exp() slow


class SASRec(TorchAdapter):
    """Self-attention over the user's latest items, trained to predict each next one.

    score(u, i) = h_u . q_i, where h_u is a causal transformer's state after u's last item

    The loss is a sampled softmax. A batch shares its `negatives`, which are drawn by the root of
    their popularity, and corrected for that. Unless users repeat items, their earlier ones are no
    negatives. A position also predicts the two items after its next, with the weights `lookahead`
    and its square, since the order of near events is partly chance. Histories are divided into
    windows of `length`, and a batch holds windows of like length with about `batch_size` events,
    so little time goes on padding.
    """

    algorithm = "SASRec"
    family = "sequential"
    needs = "times"
    citation = "Kang and McAuley (2018). Self-Attentive Sequential Recommendation. ICDM."

    factors: int = param(64, at_least=1)
    blocks: int = param(2, at_least=1)
    heads: int = param(1, at_least=1)
    length: int = param(50, at_least=1)
    lookahead: float = param(0.3, Range(0, 0.7))
    dropout: float = param(0.3, Range(0.1, 0.7))
    negatives: int = param(512, at_least=1)
    batch_size: int = param(1024, at_least=1)
    epochs: int = param(30, Epochs(4, 200), at_least=1)
    learning_rate: float = param(0.003, Range(0.001, 0.01, log=True), at_least=1e-9)
    weight_decay: float = param(0.2, Range(0.01, 0.5, log=True))
    averaging: float = param(3.0)

    def validate(self) -> None:
        if self.factors % self.heads or self.dropout >= 1:
            raise ValueError("heads must divide factors, and dropout must be below 1")

    def memory_needed(self, size: Size) -> int:
        return 5 * 4 * size.items * self.factors  # with the gradient, moments and average

    def make_network(self, train: Train) -> Any:
        from recarena_adapters.native.sasrec.network import Transformer

        shape = self.factors, self.blocks, self.heads, self.length
        return Transformer(train.n_items, *shape, self.dropout)

    def inputs(self, train: Train) -> Sequences:
        return require_ordered_events(train)

    def forward(self, network: Any, events: Sequences, users: np.ndarray) -> Any:
        starts, lengths = select_latest_windows(events, users, self.length)
        states = network(network.items(self.tensor(events.items[pad_windows(starts, lengths)])))
        return states[np.arange(len(users)), lengths - 1] @ network.items.weight.T

    def losses(
        self, network: Any, events: Sequences, train: Train, rng: np.random.Generator
    ) -> Iterator[Any]:
        import torch

        popularity = np.bincount(events.items, minlength=train.n_items) ** NEGATIVES_POWER
        negative_count = min(self.negatives, train.n_items)
        probabilities = (negative_count * popularity / popularity.sum()).clip(1e-9, 1)
        corrections = self.tensor(-np.log(probabilities))  # logQ, for sampling by popularity
        has_repeats = len(events.items) > len(train)
        for starts, lengths in self._iter_batches(events, rng):
            rows = pad_windows(starts, lengths + 1)
            negatives = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
            # Use one lookup, as each allocates a dense gradient for all item embeddings.
            vectors = network.items(self.tensor(np.append(events.items[rows], negatives)))
            window_vectors, negative_vectors = vectors.split([rows.size, len(negatives)])
            window_vectors = window_vectors.view(*rows.shape, -1)
            states = network(window_vectors[:, :-1])
            if has_repeats:
                excluded = events.items[rows[:, 1:], None] == negatives
            else:
                event_rows = _find_event_rows(events, starts, negatives, train.n_items)
                excluded = event_rows[:, None] <= rows[:, 1:, None].astype(np.int32)
            biases = torch.where(self.tensor(excluded), EXCLUDED_LOGIT, corrections[negatives])
            logits = torch.addmm(biases.flatten(0, 1), states.flatten(0, 1), negative_vectors.T)
            negative_logsumexp = logits.logsumexp(1).view(len(rows), -1)
            is_unpadded = self.tensor(np.arange(rows.shape[1] - 1) < lengths[:, None])
            loss = 0.0
            for offset in range(min(MAX_TARGET_COUNT if self.lookahead else 1, rows.shape[1] - 1)):
                positions = slice(rows.shape[1] - 1 - offset)
                target_logits = (states[:, positions] * window_vectors[:, 1 + offset :]).sum(2)
                margins = negative_logsumexp[:, positions] - target_logits
                position_losses = torch.nn.functional.softplus(margins) * is_unpadded[:, offset:]
                loss = loss + self.lookahead**offset * position_losses.sum()
            yield loss / self.batch_size

    def _iter_batches(
        self, events: Sequences, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (starts, lengths) of windows of similar length, with batches in random order."""
        starts, lengths = tile_windows(events, self.length, rng)
        order = np.lexsort([rng.random(len(starts)), lengths])
        batch_indices = (lengths[order].cumsum() - 1) // self.batch_size
        batches = np.split(order, np.flatnonzero(np.diff(batch_indices)) + 1) if len(order) else []
        return (
            (starts[batches[index]], lengths[batches[index]])
            for index in rng.permutation(len(batches))
        )


def _find_event_rows(
    events: Sequences, starts: np.ndarray, items: np.ndarray, n_items: int
) -> np.ndarray:
    """Return a windows x `items` matrix of the row at which the window's user has the item.

    It is `len(events.items)` if the user lacks the item. Users must not repeat items.
    """
    users = events.users[starts]
    item_columns = np.full(n_items, len(items))
    item_columns[items] = np.arange(len(items))
    event_counts = events.starts[users + 1] - events.starts[users]
    # The rows of all events of each window's user, concatenated.
    offsets = events.starts[users] - event_counts.cumsum() + event_counts
    rows = np.arange(event_counts.sum()) + offsets.repeat(event_counts)
    event_rows = np.full((len(starts), len(items) + 1), len(events.items), np.int32)
    event_rows[np.arange(len(starts)).repeat(event_counts), item_columns[events.items[rows]]] = rows
    return event_rows[:, :-1]
