"""Pipeline parallelism cuts the model between layers, so that only one tensor crosses each cut (arXiv:1811.06965).

It sends the least of all. Its price is the bubble, which `workload/schedules` decides.
"""

from ..core.terms import minimum
from ..workload.layers.embedding import vocabulary_parameters
from ..workload.operations import MicroBatch
from .exchange import Exchange, exchange
from .inputs import Inputs, batch_halves
from .optimizer import gradient_bytes


def pipeline_exchanges(inputs: Inputs, batch: MicroBatch) -> list[Exchange]:
    model, job, stage, pair = inputs.model, inputs.job, inputs.stage, minimum(inputs.job.pp, 2)
    size_bytes = batch.element_bytes * batch.tokens * model.residual_width
    if not batch.is_training:
        size_bytes = size_bytes * batch_halves(job)
        return [exchange("pipeline send", "pp", "send_recv", pair, size_bytes, stage.sends, batch.phase)]
    # The tensor ranks hold the same output, so each need send only a part (arXiv:2104.04473, section 4.1).
    size_bytes = size_bytes / (job.tp if inputs.stack.scatters_pipeline_sends else job.sequence_shards)
    exchanges = [exchange("pipeline send", "pp", "send_recv", pair, size_bytes, stage.sends, batch.phase)]
    # Where the head is on another stage, it has a copy of the embedding whose gradient must be added.
    if model.tied_embeddings and not job.is_frozen:
        tied_bytes = vocabulary_parameters(model, job) * gradient_bytes(inputs)
        count = stage.embeddings * (1 - stage.heads)
        exchanges.append(exchange("tied embedding all-reduce", "tied", "all_reduce", pair, tied_bytes, count, "step"))
    return exchanges
