"""A one-layer BiLSTM with attention over time, and one output for each step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.bilstm import BiLSTM, Sequences, real_steps, unpad


class AttentionBiLSTM(BiLSTM):
    """Each step's output is its own two states, followed by what it attends to in its sequence."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__(features, hidden)
        self.query = nn.Linear(2 * hidden, 2 * hidden)
        self.out_features = 4 * hidden

    def forward(self, steps: Tensor, sequences: Sequences) -> Tensor:
        """(M, features) -> (M, 4 x hidden)"""
        states, real = self.padded_states(steps, sequences)[:, None], real_steps(sequences)
        context = F.scaled_dot_product_attention(self.query(states), states, states, real[:, None, None])
        return unpad(torch.cat([states, context], dim=3)[:, 0], sequences)
