"""The arithmetic that a model needs, whatever the layout: the numerator of MFU."""

from functools import lru_cache

from ..workload.model_config import ModelConfig
from ..workload.parameters import attention_matrices, mlp_matrices, value_dim

MFU_CONVENTION = (
    "MFU counts the matrix products and causal attention that the model needs, without recomputation, "
    "against the dense peak of the format that the layers compute in."
)


@lru_cache(maxsize=64)
def forward_flops_per_token(shape: ModelConfig, seq_len: float) -> float:
    def weights(width: int) -> float:
        return sum(matrix.rows * matrix.columns for matrix in mlp_matrices(shape, "", width))

    moe, windowed = int(shape.moe_layers.sum()), int(shape.windowed_layers.sum())
    matmuls = shape.layers * sum(matrix.rows * matrix.columns for matrix in attention_matrices(shape, 1))
    matmuls += (shape.layers - moe) * weights(shape.ffn) + shape.vocab * shape.hidden
    matmuls += moe * (shape.experts_per_token + shape.shared_experts) * weights(shape.expert_ffn)
    window = min(shape.sliding_window, seq_len)
    keys = (shape.layers - windowed) * seq_len / 2 + windowed * (window - window**2 / (2 * seq_len))
    return 2 * matmuls + 2 * keys * shape.heads * (shape.head_dim + value_dim(shape))
