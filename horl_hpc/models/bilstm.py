"""A one-layer BiLSTM over sequences of unequal length: a video's frames, or a scene's boxes."""

from typing import Protocol

import torch
from torch import Tensor, nn

from horl_hpc.models.boxes import pick


class Sequences(Protocol):
    """Where each of M steps lies in S sequences."""

    @property
    def lengths(self) -> Tensor: ...  # (S,)
    @property
    def longest(self) -> int: ...  # at least 1, and no less than any length
    @property
    def step_sequences(self) -> Tensor: ...  # (M,)
    @property
    def step_times(self) -> Tensor: ...  # (M,) position in its sequence


def pad(steps: Tensor, sequences: Sequences) -> Tensor:
    """(M, D) -> (S, longest, D), with zeros after each sequence's end."""
    padded = steps.new_zeros(len(sequences.lengths), sequences.longest, steps.shape[1])
    return padded.index_put((sequences.step_sequences, sequences.step_times), steps)


def unpad(padded: Tensor, sequences: Sequences) -> Tensor:
    return padded[sequences.step_sequences, sequences.step_times]


def real_steps(sequences: Sequences) -> Tensor:
    """(S, longest), False for padding."""
    return torch.arange(sequences.longest, device=sequences.lengths.device) < sequences.lengths[:, None]


class BiLSTM(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(features, hidden, batch_first=True)
        self.backwards = nn.LSTM(features, hidden, batch_first=True)
        self.out_features = 2 * hidden

    def forward(self, steps: Tensor, sequences: Sequences) -> Tensor:
        """(M, features) -> (M, 2 x hidden)"""
        return unpad(self.padded_states(steps, sequences), sequences)

    def padded_states(self, steps: Tensor, sequences: Sequences) -> Tensor:
        padded, times = pad(steps, sequences), torch.arange(sequences.longest, device=steps.device)
        # Reversed within its own length, a sequence keeps its padding last, where no real step depends on it.
        # That avoids packed sequences, which the fused kernels do not take.
        reversal = torch.where(real_steps(sequences), sequences.lengths[:, None] - 1 - times, times)
        # Under any autocast, cuDNN runs an LSTM in float16, where gradients without loss scaling underflow.
        with torch.autocast(steps.device.type, enabled=False):
            ahead, _ = self.forwards(padded.float())
            behind, _ = self.backwards(pick(padded.float(), reversal))
        return torch.cat([ahead, pick(behind, reversal)], dim=2)
