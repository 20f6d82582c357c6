"""Context parallelism cuts each sequence, so that attention needs the others' keys and values (arXiv:2310.01889).

Those bytes grow with the sequence, and attention's arithmetic with its square. So long sequences hide them.
"""

from ..core.terms import maximum
from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch
from .exchange import Exchange, exchange, passes
from .inputs import Inputs


def context_exchanges(inputs: Inputs, batch: MicroBatch, syncs: Syncs) -> list[Exchange]:
    job, layers = inputs.job, inputs.stage.layers_held
    size_bytes = batch.element_bytes * batch.sequences * batch.context * syncs.kv_elements / maximum(layers, 1)
    # Keys and values go round in every pass, and their gradients once more in the backward pass.
    count = (passes(inputs, batch) + 1 / inputs.model_copies) * layers
    return [exchange("context KV exchange", "cp", "all_gather", job.cp, size_bytes, count, batch.phase)]
