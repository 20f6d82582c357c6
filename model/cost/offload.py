"""Offloading turns memory into traffic between a GPU and its CPU (Ren et al. 2021, arXiv:2101.06840).

It costs nothing while that traffic is shorter than the compute beside it.
"""

from ..core.terms import Flag, Num, let, where
from .activations import activations_of
from .exchange import Exchange, When, exchange
from .inputs import Inputs
from .optimizer import gradient_bytes, state_bytes, trained_weight_bytes
from .parameters import Held, owned, parameters_held, parameters_trained, weight_bytes


def has_gradients_on_host(inputs: Inputs) -> Flag:
    """Sharded gradients go to an offloaded optimizer as soon as they are reduced."""
    return ("optimizer" in inputs.job.offload) & (inputs.job.sharding >= 2)


def _own_gradient_bytes(inputs: Inputs, trained: Held) -> Num:
    return gradient_bytes(inputs) * owned(inputs, trained, 1)


def host_bytes(inputs: Inputs, in_flight: Num) -> Num:
    """What one rank keeps in its host's memory."""
    offload, total = inputs.job.offload, 0
    if not offload:
        return total
    held = parameters_held(inputs)
    trained = parameters_trained(inputs, held)
    if "weights" in offload:
        total = total + owned(inputs, weight_bytes(inputs, held), 3)
    if "optimizer" in offload:
        total = total + state_bytes(inputs, trained) + _own_gradient_bytes(inputs, trained)
    if "activations" in offload:
        total = total + in_flight * activations_of(inputs).stored
    return let("kept on the host", total, "bytes")


def offload_exchanges(inputs: Inputs) -> list[Exchange]:
    job, held, exchanges = inputs.job, parameters_held(inputs), []
    trained = parameters_trained(inputs, held)

    def copy(name: str, way: str, size_bytes: Num, count: Num, when: When) -> None:
        exchanges.append(exchange(name, way, "send_recv", 2, size_bytes, count * (size_bytes > 0), when))

    if "weights" in job.offload:  # for the forward pass, and for the backward pass
        shard_bytes = owned(inputs, weight_bytes(inputs, held), 3)
        copy("weights from the host", "from_host", shard_bytes, 2 / inputs.model_copies, "training")
    if "optimizer" in job.offload:
        gradients, at_once = _own_gradient_bytes(inputs, trained), has_gradients_on_host(inputs)
        copy("gradient shards to the host", "to_host", gradients, where(at_once, 1, 0), "training")
        copy("gradients to the host", "to_host", gradients, where(at_once, 0, 1), "step")
    # New weights cross the link only where the optimizer and the weights that it trains are on different sides of it.
    if ("optimizer" in job.offload) != ("weights" in job.offload and not job.is_frozen):
        way = "from_host" if "optimizer" in job.offload else "to_host"
        copy("updated weights", way, trained_weight_bytes(inputs) * owned(inputs, trained, 1), 1, "step")
    if "activations" in job.offload:
        stored = activations_of(inputs).stored / inputs.model_copies
        copy("activations to the host", "to_host", stored, 1, "training")
        copy("activations from the host", "from_host", stored, 1, "training")
    return exchanges
