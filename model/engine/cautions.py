"""The warnings of a job's report."""

import numpy as np

from ..core.units import gib_text
from ..network.channels import fabric_manager_warnings
from ..workload.rules import job_warnings
from .capacity import load_warnings
from .deployment import Deployment
from .memory_use import MemoryUse
from .outcome import Evaluation
from .run import Run


def format_warnings(evaluation: Evaluation, job: int) -> list[str]:
    """Where a GPU in use lacks the job's number format, or its sparsity."""
    outcome = evaluation.outcomes[job]
    if outcome.program is None:
        return []
    kinds = evaluation.scenario.cluster.kinds_among(outcome.seats.devices) or [0]
    return list(dict.fromkeys(warning for kind in kinds for warning in outcome.program.formats[kind].warnings))


def warnings_of(evaluation: Evaluation, job: int, memory_use: MemoryUse) -> list[str]:
    outcome, scenario = evaluation.outcomes[job], evaluation.scenario
    if outcome.program is None:
        return []
    shards, cluster, timing = outcome.program.shards, scenario.cluster, outcome.timing
    warnings = []
    if outcome.run and outcome.losses:
        warnings.append(loss_sentence(outcome.losses, outcome.run))
    if isinstance(outcome.run, Deployment):
        warnings += load_warnings(outcome.run)
    warnings += format_warnings(evaluation, job)
    warnings += job_warnings(shards.model, shards.job, shards.layout)
    if shards.job.flash_attention and not shards.layout.flash_attention:
        gpu = cluster.gpu_kinds[0].name
        warnings.append(f"Flash attention needs Ampere or later, so the {gpu} runs unfused attention.")
    if (host := memory_use.fullest_host) and host.overflows:
        place = f"{cluster.wiring.unit(host.unit).machine.unit_noun} {host.unit}"
        sizes = f"{gib_text(host.used_bytes)} is offloaded to {place}, which has {gib_text(host.capacity_bytes)}"
        warnings.append(f"The host's memory is too small: {sizes}.")
    if timing:
        warnings += fabric_manager_warnings(cluster, outcome.seats.devices)
    for other, name in zip(evaluation.outcomes, scenario.job_names, strict=True):
        if other is not outcome and other.problems:
            warnings.append(f"{name} cannot run, and so takes no share of any link. {other.problems[0]}")
    return warnings


def loss_sentence(losses: tuple[str, ...], run: Run) -> str:
    is_live = np.concatenate([timing.is_live for timing in run.timings])
    down, replicas = int((~is_live).sum()), len(is_live)
    return f"{' '.join(losses)} {down:,} of the {replicas:,} replicas {'is' if down == 1 else 'are'} down."
