"""A one-layer BiLSTM with attention over time, and one output for each step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.boxes import pick
from horl_hpc.structures.clip_batch import ClipBatch


class AttentionBiLSTM(nn.Module):
    """Each step's output is its own two states, followed by what it attends to in its sequence."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(features, hidden, batch_first=True)
        self.backwards = nn.LSTM(features, hidden, batch_first=True)
        self.query = nn.Linear(2 * hidden, 2 * hidden)
        self.out_features = 4 * hidden

    def forward(self, steps: Tensor, batch: ClipBatch) -> Tensor:
        """(M, features) -> (M, 4 x hidden)"""
        places = batch.step_sequences, batch.step_times
        padded = steps.new_zeros(len(batch.lengths), batch.longest, steps.shape[1]).index_put(places, steps)
        times = torch.arange(batch.longest, device=steps.device)
        real = times < batch.lengths[:, None]
        # Reversed within its own length, a sequence keeps its padding last, where no real step depends on it.
        # That avoids packed sequences, which the fused kernels do not take.
        reversal = torch.where(real, batch.lengths[:, None] - 1 - times, times)
        # Under any autocast, cuDNN runs an LSTM in float16, where gradients without loss scaling underflow.
        with torch.autocast(steps.device.type, enabled=False):
            ahead, _ = self.forwards(padded.float())
            behind, _ = self.backwards(pick(padded.float(), reversal))
        states = torch.cat([ahead, pick(behind, reversal)], dim=2)[:, None]
        context = F.scaled_dot_product_attention(self.query(states), states, states, real[:, None, None])
        return torch.cat([states, context], dim=3)[:, 0][places]
