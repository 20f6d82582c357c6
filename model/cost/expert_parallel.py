"""Expert parallelism deals the experts out, so that each token goes to its experts and back (arXiv:2006.16668).

A plain all-to-all sends a token once for each expert that it chose, so beyond one NVLink domain most of it crosses the
network. DeepEP sends it once to each box, and from there once to each GPU (DeepSeek-V3, arXiv:2412.19437, 3.2.2).

A serving engine has three kernels, and the phase and the wiring decide among them. Within one NVLink domain it writes
a token once to each GPU. Across boxes a prefill uses DeepEP's kernel for throughput, as above, and a decode step its
kernel for latency, which sends every copy straight over the network.
"""

from ..core.terms import let, where
from ..core.units import MICROSECOND
from ..network.algorithms import Dispatch, places_reached
from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch
from .exchange import Exchange, exchange, passes
from .inputs import Inputs


def _dispatch(inputs: Inputs, batch: MicroBatch) -> Dispatch | None:
    if not inputs.job.sends_tokens_once:
        return None
    dispatch = Dispatch(inputs.model.experts_per_token, inputs.model.expert_groups_per_token)
    if batch.is_training:
        return dispatch
    kernel_s, network_s = inputs.serving.dispatch_us * MICROSECOND, inputs.serving.network_dispatch_us * MICROSECOND
    return dispatch._replace(forwards=batch.phase != "decode", kernel_s=kernel_s, network_s=network_s)


def expert_exchanges(inputs: Inputs, batch: MicroBatch, syncs: Syncs) -> list[Exchange]:
    model, job = inputs.model, inputs.job
    token_bytes = inputs.gpu.bytes_per_routed_element * batch.tokens / job.tp * model.routed_width
    copies = model.experts_per_token
    if job.sends_tokens_once:  # the saving between boxes depends on the placement, and is the collective's to know
        copies = let("ranks that a token reaches", places_reached(job.ep, copies))
    copies = copies * job.expert_imbalance
    count = 2 * passes(inputs, batch) * syncs.dispatches  # out, and back
    # An expert that is cut among ranks needs all of their tokens: the copies, if those have been dispatched already.
    gathered_bytes = token_bytes * job.expert_tp * where(job.ep > 1, copies, 1)
    all_to_all = exchange("expert all-to-all", "ep", "all_to_all", job.ep, token_bytes * copies, count, batch.phase)
    return [
        all_to_all._replace(dispatch=_dispatch(inputs, batch)),
        exchange("expert tensor gather", "expert_tp", "all_gather", job.expert_tp, gathered_bytes, count, batch.phase),
    ]
