"""Latent attention over the keys that an indexer has chosen (DeepSeek-V3.2, arXiv:2512.02556, section 2.1).

The cache is as large as before. It is only read less.
"""

from dataclasses import dataclass

from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import DotProductAttention, MicroBatch
from .indexer import chosen_keys
from .latent_attention import LatentAttention


@dataclass(frozen=True)
class SparseAttention(LatentAttention):
    kernel_share = 1.25

    def attention(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> DotProductAttention:
        """Each query has keys of its own, so they are met in their latent form, which takes more arithmetic."""
        folded = super().attention(model, job, batch._replace(phase="decode"))
        return folded._replace(keys=chosen_keys(model, batch), gathers_keys=True)
