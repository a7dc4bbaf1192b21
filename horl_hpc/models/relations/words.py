"""A vector for each object class, which may start as its name's word vector."""

import torch
from torch import Tensor, nn

from horl_hpc.config.base import Count, FilePath
from horl_hpc.models.relations.base import LearnedSettings

GLOVE_SPREAD = 0.4  # about the standard deviation of GloVe's numbers


class WordSettings(LearnedSettings):
    word_size: Count = 200
    word_vectors: FilePath | None = None  # a GloVe text file to start from


class LabelEmbedding(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=GLOVE_SPREAD)


@torch.no_grad()
def start_from_words(model: nn.Module, vectors: Tensor) -> None:
    """Put (C, word size) vectors in each of the model's label embeddings."""
    for module in model.modules():
        if isinstance(module, LabelEmbedding):
            module.weight.copy_(vectors)
