"""Figures of a whole model, whatever the layout: its parameters, its cache, and the arithmetic that it needs."""

from collections.abc import Callable

from ..core.caching import cached_on_owner
from ..core.terms import Num
from .job import ParallelConfig
from .layers import blocks_of
from .layers.embedding import Embedding, Head, vocabulary_parameters
from .layers.indexer import Indexer
from .layers.layer import Layer
from .layers.mlp import Mlp
from .layers.recurrent import Recurrent
from .model_config import ModelConfig
from .operations import Matmul, MicroBatch, Phase

MFU_CONVENTION = (
    "MFU counts the matrix products and causal attention that the model needs, without recomputation, "
    "against the dense peak of the format that the layers compute in."
)
_WHOLE = ParallelConfig()


def _summed(model: ModelConfig, of_layer: Callable[[Layer], Num]) -> float:
    blocks = blocks_of(model).items()
    return float(sum(int(is_block.sum()) * of_layer(layer) for block, is_block in blocks for layer in block.layers))


def _parameters(model: ModelConfig, share_of_experts: float) -> int:
    count = _summed(model, lambda layer: layer.parameters(model, _WHOLE).dense)
    count += share_of_experts * _summed(model, lambda layer: layer.parameters(model, _WHOLE).experts)
    count += Embedding().parameters(model, _WHOLE).dense + Head().parameters(model, _WHOLE).dense
    if model.tied_embeddings:
        count -= vocabulary_parameters(model, _WHOLE)
    return round(float(count))


def total_parameters(model: ModelConfig) -> int:
    return _parameters(model, 1)


def active_parameters(model: ModelConfig) -> int:
    """The parameters that one token meets, both embeddings included."""
    return _parameters(model, model.experts_per_token / max(model.experts, 1))


def cached_elements_per_token(model: ModelConfig) -> float:
    """What attention caches for a token, before any window is full."""
    return _summed(model, lambda layer: 0 if isinstance(layer, Indexer) else layer.cached_elements(model, _WHOLE, 1))


def index_elements_per_token(model: ModelConfig) -> float:
    return _summed(model, lambda layer: layer.cached_elements(model, _WHOLE, 1) if isinstance(layer, Indexer) else 0)


def request_bytes(model: ModelConfig, tokens: int) -> float:
    """All that serving keeps for a request, with a cache of 16 bits."""
    return _summed(
        model, lambda layer: 2 * layer.cached_elements(model, _WHOLE, tokens) + layer.state_bytes(model, _WHOLE)
    )


def state_values(model: ModelConfig) -> float:
    """The values in the recurrent state of one request, without the convolutions' inputs."""
    return _summed(model, lambda layer: layer.sizes(model, _WHOLE).state_values if isinstance(layer, Recurrent) else 0)


@cached_on_owner(max_size=1)
def unrouted_share(model: ModelConfig) -> float:
    """Of the layers' parameters that a token meets, the share that is not in routed experts."""
    dense = _summed(model, lambda layer: layer.parameters(model, _WHOLE).dense)
    experts = _summed(model, lambda layer: layer.parameters(model, _WHOLE).experts)
    return dense / (dense + experts * model.experts_per_token / (model.experts or 1))


def mixers_share(model: ModelConfig) -> float:
    """The share of a dense model's layer parameters that is not in the MLPs."""
    in_mlps = _summed(model, lambda layer: layer.parameters(model, _WHOLE).dense if isinstance(layer, Mlp) else 0)
    return 1 - in_mlps / _summed(model, lambda layer: layer.parameters(model, _WHOLE).dense)


@cached_on_owner(max_size=16)
def forward_flops(model: ModelConfig, tokens: float, logits: float, phase: Phase = "prefill") -> float:
    """The FLOPs of a forward pass over one sequence of so many tokens, of which so many need logits."""
    batch = MicroBatch(phase, tokens, logits, tokens)

    def flops(layer: Layer) -> Num:
        return sum(operation.flops for operation in layer.operations(model, _WHOLE, batch))

    return _summed(model, flops) + float(flops(Head()))


def head_in_layers(model: ModelConfig) -> float:
    """The arithmetic of the logits, over that of an average layer."""
    layers = forward_flops(model, 1, 0)
    return (forward_flops(model, 1, 1) - layers) / layers * model.layers


@cached_on_owner(max_size=16)
def training_flops_per_token(model: ModelConfig, seq_len: int, is_frozen: bool = False) -> float:
    """A backward pass has two products for each of the forward pass's (Kaplan et al. 2020, arXiv:2001.08361, 2.1).

    A frozen matrix needs only one of them.
    """
    flops, batch = 3 * forward_flops(model, seq_len, seq_len, "training"), MicroBatch("training", seq_len, 1, seq_len)

    def products(layer: Layer) -> Num:
        return sum(each.flops for each in layer.operations(model, _WHOLE, batch) if isinstance(each, Matmul))

    if is_frozen:
        flops -= _summed(model, products) + float(products(Head()))
    return flops / seq_len


def serving_flops_per_token(model: ModelConfig, input_len: int, output_len: int, cached_len: int = 0) -> float:
    """The FLOPs for each token generated. The last one never passes through the model, and nor does a cached prefix."""
    saved = forward_flops(model, cached_len, 0) if cached_len else 0
    return (forward_flops(model, input_len + output_len - 1, output_len) - saved) / output_len
