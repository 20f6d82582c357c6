"""Linear attention by the gated delta rule (Yang, Kautz and Hatamizadeh 2024, arXiv:2412.06464), as in Qwen3.5."""

from dataclasses import dataclass

from ...core.terms import let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from .recurrent import Recurrent, Sizes

_CHUNK_TOKENS = 64


@dataclass(frozen=True)
class GatedDelta(Recurrent):
    name = "gated-delta"
    products = 3  # recall what the key holds, write the correction, and read for the query

    def sizes(self, model: ModelConfig, job: ParallelConfig) -> Sizes:
        heads, key_dim, value_dim = model.linear_heads / job.tp, model.linear_key_dim, model.linear_value_dim
        keys = let("linear keys of a token", model.linear_key_heads / job.tp * key_dim)
        values = let("linear values of a token", heads * value_dim)
        # Five kernels in turn: the keys' products in a chunk, their inverse, the corrected keys and values, the states
        # between chunks, and the output. Each reads and writes some of a head's vectors, or a row of those products.
        chunk_elements = 7 * key_dim + 6 * value_dim + 6 * _CHUNK_TOKENS + 2 * key_dim * value_dim / _CHUNK_TOKENS
        return Sizes(
            convolved=2 * keys + values,
            values=values,
            scalars=2 * heads,  # how much to forget, and how much to write
            state_values=let("values in a gated-delta state", values * key_dim),
            small_parameters=2 * heads + value_dim,
            chunk_elements=heads * chunk_elements + 4 * keys,  # queries and keys are normalised first
            input_targets=(("q", keys), ("k", keys), ("v", values)),
        )
