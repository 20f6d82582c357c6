"""A training step: what communication hides behind, and how the stages add up."""

from typing import Any

from ..core.terms import Num, let, minimum, where
from .memory import parameters_held, parameters_owned
from .precision import Inputs
from .training_compute import StageCompute

Times = dict[str, Num]


def _exposed(name: str, time_s: Num, window_s: Num, hidden_share: Num) -> Num:
    """Overlap is not free, and lasts only while there is something to overlap with."""
    return let(f"exposed {name}", time_s - hidden_share * minimum(time_s, window_s), "s")


def micro_batch_times(inputs: Inputs, compute: StageCompute, communication: Times) -> Times:
    """A stage's time for one micro-batch by cause. Each stretch of work hides one kind of traffic."""
    stack = inputs.stack
    times = {"compute": compute.total_s}
    if "tp" in communication:
        hidden = stack.tp_hidden * inputs.job.sequence_parallel
        times["tp"] = _exposed("tensor traffic", communication["tp"], compute.matmul_s, hidden)
    if "cp" in communication:
        times["cp"] = _exposed("context traffic", communication["cp"], compute.attention_s, stack.cp_hidden)
    if "ep" in communication:
        times["ep"] = _exposed("expert traffic", communication["ep"], compute.expert_s, stack.ep_hidden)
    if "pp" in communication:
        times["pp"] = _exposed("pipeline traffic", communication["pp"], sum(times.values()), stack.pp_hidden)
    if "dp" in communication:
        times["dp"] = _exposed("ZeRO traffic", communication["dp"], sum(times.values()), stack.fsdp_hidden)
    return times


def bubble_s(job: Any, slowest_s: Num, other_stages_s: Num) -> Num:
    # Interleaving works in rounds of pp micro-batches, and a short last round leaves every later chunk waiting.
    missing = where(job.num_microbatches % job.pp > 0, job.pp - job.num_microbatches % job.pp, 0)
    note = "The pipeline fills and drains once a step, through every stage but the slowest."
    return let("bubble", (other_stages_s + (job.vpp - 1) * missing * slowest_s) / job.vpp, "s", note)


def optimizer_s(inputs: Inputs) -> Num:
    owned = let("parameters updated", parameters_owned(inputs, parameters_held(inputs), 1))
    return let("optimizer step", inputs.kernels.optimizer_bytes * owned / inputs.gpu.memory_bytes_per_s, "s")


def tokens_per_s(job: Any, step_s: Num) -> Num:
    return job.global_batch * job.seq_len / step_s


def step_times(inputs: Inputs, slowest: Times, other_stages_s: Num, once: Times, update_s: Num) -> Times:
    """The step by cause, from the slowest stage of the slowest pipeline and the traffic that comes once a step."""
    job = inputs.job
    times = {cause: job.num_microbatches * time_s for cause, time_s in slowest.items()}
    times["bubble"] = bubble_s(job, let("slowest stage", sum(slowest.values()), "s"), other_stages_s)
    if "dp" in once:
        # Gradients are final only in the last micro-batch of each chunk, and weights are needed in the first.
        overlapping = where(job.vpp > 1, minimum(job.pp, job.num_microbatches), 1) / (
            job.num_microbatches + (job.pp - 1) / job.vpp
        )
        window_s = let("time that can hide gradients", overlapping * sum(times.values()), "s")
        times["dp"] = times.get("dp", 0) + _exposed("gradient traffic", once["dp"], window_s, inputs.stack.dp_hidden)
    if "pp" in once:
        times["pp"] = times.get("pp", 0) + once["pp"]
    return times | {"optimizer": update_s}
