"""A scenario in one line: its title, its job's settings, and the assumptions behind its figures."""

from typing import Any

from ...core.phrases import applying
from ...core.units import number_text, plural, share_text
from ...cost.optimizer import OPTIMIZERS
from ...engine.program import Program
from ...engine.report import Report
from ...workload.frameworks import framework
from ...workload.job import MEGATRON_ORDER, Job
from ...workload.shards import Shards

_MAX_NAMED_FAULTS = 4

Phrases = dict[str, Any]  # each is shown if its value is true


def scenario_title(report: Report) -> str:
    scenario, system = report.scenario, report.cluster.wiring.title
    return scenario.title or (f"{scenario.model.title} on {system}" if scenario.model else system)


def copies_text(count: int) -> str:
    """For the copies of experts that a rank holds."""
    return "1 redundant copy" if count == 1 else f"{count:,} redundant copies"


def load_text(job: Job) -> str:
    if job.request_rate:
        return f"{number_text(job.request_rate)} requests a second"
    if job.concurrency:
        return plural(job.concurrency, "client")
    return f"a queue of {plural(job.requests, 'request')}" if job.requests else f"batch {job.batch:,}"


def _serving_phrases(shards: Shards, program: Program) -> Phrases:
    job, layout, formats = shards.job, shards.layout, program.formats[0]
    return {
        f"{load_text(job)}, {layout.input_len:,} in, {layout.output_len:,} out": True,
        f"{layout.cached_len:,} prompt tokens cached": layout.cached_len,
        program.inputs[0].engine.name: job.engine,
        f"{job.batching} batching": not job.has_load,
        f"{plural(layout.draft_tokens, 'draft token')} gaining {layout.accepted_length:g}": layout.draft_tokens,
        f"{layout.redundant_experts} redundant experts": layout.redundant_experts,
        "two-batch overlap": layout.overlaps_two_batches,
        f"{formats.kv_cache} KV cache": job.kv_precision,
        "2:4 sparsity": formats.is_sparse,
        "classic stack": job.stack == "classic",  # the other two serve alike
    }


def _training_phrases(shards: Shards) -> Phrases:
    job, layout = shards.job, shards.layout
    partly = f" of {share_text(job.recompute_share)} of the layers" if 0 < layout.recomputed_share < 1 else ""
    in_groups = f" in groups of {layout.zero_group}" if layout.zero_group < layout.dp * layout.cp else ""
    framework_name = framework(job.training_framework).name if job.training_framework else ""
    return {
        f"{layout.vpp} chunks a stage": layout.vpp > 1,
        shards.schedule.title: layout.schedule != "1f1b" and layout.pp > 1,
        f"{layout.global_batch:,} × {layout.seq_len:,} tokens": True,
        f"micro-batch {layout.micro_batch}": layout.micro_batch > 1,
        f"ZeRO-{job.zero}{in_groups}": True,
        f"{job.recompute} recomputation{partly}": job.recompute != "none",
        "no sequence parallelism": layout.tp > 1 and not layout.sequence_parallel,
        f"{'QLoRA' if job.finetune == 'qlora' else 'LoRA'} of rank {job.lora_rank}": job.finetune != "full",
        OPTIMIZERS[job.optimizer].title: job.optimizer != "adam",
        f"{' and '.join(job.offload)} offloaded": job.offload,
        framework_name: job.training_framework,
        f"{job.stack} stack": True,
        f"with {' '.join(job.features)}": job.features,
    }


def job_summary(report: Report) -> str:
    shards, program = report.shards, report.program
    if shards is None or program is None:
        return ""
    job, gpus_per_unit = shards.job, report.scenario.placement.gpus_per_unit
    phrases = _serving_phrases(shards, program) if job.is_serving else _training_phrases(shards)
    phrases |= {
        f"{job.dispatcher} dispatcher": shards.layout.ep > 1 and job.dispatcher != "alltoall",
        "unfused attention": job.flash_attention is False,
        f"expert imbalance {job.expert_imbalance:g}": shards.model.experts and job.expert_imbalance > 1,
        f"rank order {job.rank_order}": job.rank_order != MEGATRON_ORDER,
        "hand-set stages": job.layers_per_stage,
        f"{gpus_per_unit} GPUs a {report.cluster.wiring.machine.unit_noun}": gpus_per_unit,
    }
    return ", ".join([f"{job.kind.capitalize()} in {program.formats[0].weights}", shards.summary(), *applying(phrases)])


def layout_summary(report: Report) -> str:
    """The settings that the planner chooses, leaving out those at their default."""
    assert report.shards
    job = report.scenario.job
    if job.is_serving:
        phrases = {load_text(job): not job.request_rate}
    else:
        phrases = {
            f"{job.vpp} chunks": job.vpp > 1,
            f"ZeRO-{job.zero}": job.zero != 1,
            f"micro-batch {job.micro_batch}": job.micro_batch > 1,
            f"{job.recompute} recompute": job.recompute != "none",
        }
    return ", ".join([report.shards.summary(), *applying(phrases)])


def assumptions_line(report: Report) -> str:
    faults = report.scenario.faults
    sentences = [f"{job_summary(report)}."]
    if moved := len(report.scenario.placement.moves):
        sentences.append(f"{plural(moved, 'shard')} moved from the default placement.")
    if names := [*faults.failed, *(f"{name} at {speed:.0%}" for name, speed in faults.slowed)]:
        more = f" and {len(names) - _MAX_NAMED_FAULTS} more" if len(names) > _MAX_NAMED_FAULTS else ""
        sentences.append(f"Faults: {', '.join(names[:_MAX_NAMED_FAULTS])}{more}.")
    sentences.append("Modelled by Shardscope, not measured.")
    if report.error_band:
        sentences.append(report.error_band.text)
    return " ".join(sentences)
