"""Mamba-2 (Dao and Gu 2024, arXiv:2405.21060). Its C, B and X play the parts of queries, keys and values."""

from dataclasses import dataclass

from ...core.terms import let, maximum
from ..job import ParallelConfig
from ..model_config import ModelConfig
from .recurrent import Recurrent, Sizes

_CHUNK_TOKENS = 128


@dataclass(frozen=True)
class Mamba(Recurrent):
    name = "Mamba"
    products = 2  # write the token, and read for the query

    def sizes(self, model: ModelConfig, job: ParallelConfig) -> Sizes:
        heads = model.mamba_heads / job.tp
        note = "Mamba's groups are replicated once TP exceeds their number."
        groups = let("Mamba groups held", maximum(model.mamba_groups / job.tp, 1), note=note)
        keys, values = groups * model.mamba_state_dim, let("Mamba values of a token", heads * model.mamba_head_dim)
        convolved, state_values = 2 * keys + values, let("values in a Mamba state", values * model.mamba_state_dim)
        # Values and keys are read twice and the output written once. A chunk's state is written and read in FP32, and
        # again in 16 bits once it has been passed on; each group's square of the chunk is written and read in FP32.
        chunk_elements = 3 * values + 4 * keys + 6 * state_values / _CHUNK_TOKENS + 4 * groups * _CHUNK_TOKENS
        return Sizes(
            convolved=convolved,
            values=values,
            scalars=heads,  # the step size
            state_values=state_values,
            small_parameters=convolved + 3 * heads + values,
            chunk_elements=chunk_elements,
            input_targets=(("q", keys), ("k", keys), ("v", values)),
        )
