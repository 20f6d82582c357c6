"""Expert parallelism deals the experts out, so that each token goes to its experts and back (arXiv:2006.16668).

A token is sent once for each expert that it chose, and to every rank of the group. So it gains nothing from a ring, and
beyond one NVLink domain most of it crosses the network.
"""

from ..core.terms import where
from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch
from .exchange import Exchange, exchange, passes
from .inputs import Inputs


def expert_exchanges(inputs: Inputs, batch: MicroBatch, syncs: Syncs) -> list[Exchange]:
    model, job = inputs.model, inputs.job
    token_bytes = inputs.gpu.bytes_per_routed_element * batch.tokens / job.tp * model.hidden
    copies = model.experts_per_token * job.expert_imbalance
    count = 2 * passes(inputs, batch) * syncs.dispatches  # out, and back
    # An expert that is cut among ranks needs all of their tokens: the copies, if those have been dispatched already.
    gathered_bytes = token_bytes * job.expert_tp * where(job.ep > 1, copies, 1)
    return [
        exchange("expert all-to-all", "ep", "all_to_all", job.ep, token_bytes * copies, count, batch.phase),
        exchange("expert tensor gather", "expert_tp", "all_gather", job.expert_tp, gathered_bytes, count, batch.phase),
    ]
