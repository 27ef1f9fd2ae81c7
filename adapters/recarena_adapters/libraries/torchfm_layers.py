"""Replacements for torchfm's input layers, which require one known value in each field.

A segment is the part of a row that encodes its user, its item or one context field.
"""

from typing import Any

import torch
from torch import nn

# The row count, then the CSR indices, offsets and values of the rows' segments.
Batch = tuple[int, torch.Tensor, torch.Tensor, torch.Tensor]


class SegmentEmbedding(nn.EmbeddingBag):
    """Embeds each segment as the weighted sum of its columns' vectors, or 0 if it has none."""

    def forward(self, batch: Batch) -> torch.Tensor:
        return super().forward(*batch[1:]).view(batch[0], -1, self.embedding_dim)


class SegmentLinear(nn.Module):
    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.weights = SegmentEmbedding(n_columns, 1, mode="sum")
        self.bias = nn.Parameter(torch.zeros(1))
        nn.init.zeros_(self.weights.weight)  # torchfm's N(0, 1) initialisation converges slowly

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.weights(batch).sum(dim=1) + self.bias


def replace_input_layers(network: Any, n_columns: int, embed_dim: int) -> Any:
    network.embedding = SegmentEmbedding(n_columns, embed_dim, mode="sum")
    nn.init.normal_(network.embedding.weight, std=0.01)
    if hasattr(network.linear, "fc"):  # false for DCN, whose `linear` is the output layer
        network.linear = SegmentLinear(n_columns)
    return network
