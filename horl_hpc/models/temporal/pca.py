"""A fixed projection onto the principal components of the training data."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PCA(nn.Module):
    mean: Tensor  # (features,)
    components: Tensor  # (count, features) by falling variance; zeros once the features that occur are used up

    def __init__(self, features: int, count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("components", torch.zeros(count, features))

    def fit(self, parts: Iterable[Tensor]) -> None:
        """Each part is (N, features). Only their sums are kept."""
        count, total = 0, torch.zeros_like(self.mean, dtype=torch.float64)
        products = total.outer(total)
        for rows in parts:
            count += len(rows)
            total += rows.sum(dim=0)
            products.addmm_(rows.T.double(), rows.double())
        self.mean.copy_(total / count)
        # Most cells of a scene's matrix are never filled. With those, or in float32, eigh may not converge.
        used = products.diagonal() > 0
        covariance = (products[used][:, used] - total[used].outer(total[used]) / count) / count
        leading = torch.linalg.eigh(covariance).eigenvectors.T.flip(0)[: len(self.components)]
        self.components[: len(leading), used] = leading.float()

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows - self.mean, self.components)
