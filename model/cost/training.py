"""A training step: the busiest stage for every micro-batch, the bubble, the gradients' exchange and the update."""

from ..core.terms import Num, let, minimum, where
from ..workload.job import ParallelConfig
from .compute import Work
from .inputs import Inputs
from .site import Times, TrainingSite, exposed_s


def _micro_batch_times(inputs: Inputs, work: Work, traffic_s: Times) -> Times:
    """A stage's time for one micro-batch. Each kind of traffic runs beside the work that does not depend on it."""
    stack, times = inputs.stack, {"compute": work.total_s}
    if "tp" in traffic_s:  # a gather or a scatter can be cut up along with its matmul, and an all-reduce is not
        overlap = stack.tp_overlap if inputs.job.sequence_parallel else 0
        times["tp"] = exposed_s("tensor traffic", traffic_s["tp"], work.dense_s, overlap)
    if "cp" in traffic_s:
        times["cp"] = exposed_s("context traffic", traffic_s["cp"], work.attention_s, stack.cp_overlap)
    if "ep" in traffic_s:  # with one micro-batch's forward pass paired with another's backward pass, all work will do
        window_s = work.total_s if stack.pairs_microbatches else work.experts_s
        times["ep"] = exposed_s("expert traffic", traffic_s["ep"], window_s, stack.ep_overlap)
    if "pp" in traffic_s:
        times["pp"] = exposed_s("pipeline traffic", traffic_s["pp"], sum(times.values()), stack.pp_overlap)
    if "dp" in traffic_s:
        times["dp"] = exposed_s("ZeRO traffic", traffic_s["dp"], sum(times.values()), stack.fsdp_overlap)
    if "offload" in traffic_s:  # copy engines take nothing from the GPU's cores
        times["offload"] = exposed_s("offload traffic", traffic_s["offload"], sum(times.values()), 1)
    return times


def _gradient_window_s(job: ParallelConfig, pipeline_s: Num) -> Num:
    """Gradients are final only in the last micro-batch of each chunk, and weights are needed only in the first."""
    microbatches = where(job.vpp > 1, minimum(job.pp, job.num_microbatches), 1)
    share = microbatches / (job.num_microbatches + (job.pp - 1) / job.vpp)
    return let("time beside which gradients can go", share * pipeline_s, "s")


def training_step(site: TrainingSite) -> Times:
    inputs, job = site.inputs, site.inputs.job
    stages = _micro_batch_times(inputs, site.work("training"), site.traffic_s("training"))
    busiest, bubble_s = site.played(stages)
    times: Times = {cause: job.num_microbatches * time_s for cause, time_s in busiest.items()}
    times["bubble"] = bubble_s
    once = {cause: site.longest_s(time_s) for cause, time_s in site.traffic_s("step").items()}
    if "dp" in once:
        window_s = _gradient_window_s(job, sum(times.values()))
        times["dp"] = times.get("dp", 0) + exposed_s("gradient traffic", once["dp"], window_s, inputs.stack.dp_overlap)
    for cause in ("pp", "offload"):
        if cause in once:
            times[cause] = times.get(cause, 0) + once[cause]
    times["optimizer"] = site.longest_s(site.update_s())
    return site.with_link_waits(times)


def trained_tokens_per_s(job: ParallelConfig, step_s: Num) -> Num:
    return let("throughput", job.global_batch * job.seq_len / step_s, "tokens/s")
