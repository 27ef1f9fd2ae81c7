"""A causal transformer over a user's items."""

import torch
from torch import nn
from torch.nn import functional

MASK_POOL_SIZE = 1 << 22


class PooledDropout(nn.Module):
    """Dropout that slices masks from a random pool: drawing each takes a third of an epoch."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("pool", torch.empty(0), persistent=False)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if not (self.training and self.rate):
            return values
        if len(self.pool) < 2 * values.numel():  # type: ignore[has-type]
            draws = torch.rand(max(MASK_POOL_SIZE, 4 * values.numel()), device=values.device)
            self.pool = (draws >= self.rate) / (1 - self.rate)
        start = int(torch.randint(len(self.pool) - values.numel(), ()))
        return values * self.pool[start : start + values.numel()].view_as(values)


class Block(nn.Module):
    def __init__(self, size: int, heads: int, dropout: nn.Module) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.before_attention = nn.LayerNorm(size)
        self.before_mlp = nn.LayerNorm(size)
        self.project = nn.Linear(size, 3 * size)
        self.combine = nn.Linear(size, size)
        self.mlp = nn.Sequential(nn.Linear(size, size), nn.ReLU(), dropout, nn.Linear(size, size))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        projected = self.project(self.before_attention(states)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = (projection.transpose(1, 2) for projection in projected.unbind(2))
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.dropout(self.combine(attended.transpose(1, 2).flatten(2)))
        return states + self.dropout(self.mlp(self.before_mlp(states)))


class Transformer(nn.Module):
    def __init__(
        self, n_items: int, size: int, blocks: int, heads: int, length: int, dropout: float
    ) -> None:
        super().__init__()
        self.items = nn.Embedding(n_items, size)
        self.positions = nn.Embedding(length, size)
        nn.init.normal_(self.items.weight, std=0.02)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.dropout = PooledDropout(dropout)
        self.scale = size**0.5
        self.blocks = nn.Sequential(*(Block(size, heads, self.dropout) for _ in range(blocks)))
        self.norm = nn.LayerNorm(size)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """Return the state after each item. The causal mask hides the padding at each row's end."""
        states = self.scale * (vectors + self.positions.weight[: vectors.shape[1]])
        return self.norm(self.blocks(self.dropout(states)))
