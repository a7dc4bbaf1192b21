"""A fixed projection onto the principal components of the training data."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PCA(nn.Module):
    mean: Tensor  # (features,)
    components: Tensor  # (count, features) by falling variance; zeros for those beyond `features`

    def __init__(self, features: int, count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("components", torch.zeros(count, features))

    def fit(self, parts: Iterable[Tensor]) -> None:
        """Each part is (N, features). Only their sums are kept."""
        count, total, products = 0, torch.zeros_like(self.mean), self.mean.new_zeros(len(self.mean), len(self.mean))
        for rows in parts:
            count += len(rows)
            total += rows.sum(dim=0)
            products.addmm_(rows.T, rows)
        self.mean.copy_(total / count)
        directions = torch.linalg.eigh(products / count - self.mean.outer(self.mean)).eigenvectors
        leading = directions.T.flip(0)[: len(self.components)]
        self.components[: len(leading)] = leading

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows - self.mean, self.components)
