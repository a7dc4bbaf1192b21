"""A linear layer for large products."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HAS_ONEDNN = torch.backends.mkldnn.is_available()
FEWEST_ROWS = 64  # below this, a convolution's set-up costs more than it saves


class WideLinear(nn.Linear):
    """On CPU it runs as a 1 x 1 convolution, as oneDNN's kernels are twice as fast as MKL's on AMD processors."""

    def forward(self, rows: Tensor) -> Tensor:
        """(N, in_features) -> (N, out_features)"""
        if not (rows.is_cpu and len(rows) >= FEWEST_ROWS and HAS_ONEDNN):
            return super().forward(rows)
        # Dilation changes nothing in a 1 x 1 kernel, but stops torch from handing it back to MKL.
        line = F.conv2d(rows[None, None].permute(0, 3, 1, 2), self.weight[..., None, None], self.bias, dilation=2)
        return line.permute(0, 2, 3, 1).flatten(0, 2)
