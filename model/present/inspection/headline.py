"""The few figures that head the window, a figure or a report, and how they change."""

from typing import NamedTuple

from ...core.units import GB, GIB, gib_text, number_text, plural, rate_text, seconds_text, share_text
from ...cost.optimizer import OPTIMIZERS
from ...engine.report import Report
from ...workload.frameworks import framework
from ...workload.job import MEGATRON_ORDER, Job

_MIN_NOTED_CHANGE = 5e-4
_NAMES = {
    "step_time_s": "Step time",
    "tpot_s": "Time per token",
    "ttft_s": "Time to first token",
    "ttft_p50_s": "Median time to first token",
    "tokens_per_s": "Tokens/s",
    "max_batch": "Largest batch",
    "mfu": "MFU",
    "memory": "Fullest GPU",
}


class Figure(NamedTuple):
    key: str  # as `explain` names it; or for a kind of traffic, as in "bandwidth.tp"
    label: str
    value: float
    text: str
    more_is_better: bool
    mood: str = ""  # "warning" or "danger"

    @property
    def name(self) -> str:
        """As a table's heading; the label reads on from the value."""
        if self.cause:
            return f"{traffic_name(self.cause)} bandwidth"
        return "Tokens/s per GPU" if "per GPU" in self.label else _NAMES[self.key]

    @property
    def cause(self) -> str:
        """The kind of traffic, if this is a bandwidth."""
        return self.key.partition(".")[2]


class Change(NamedTuple):
    text: str
    mood: str  # "good", "danger" or "muted"


def traffic_name(cause: str) -> str:
    return cause.upper() if len(cause) == 2 else cause.capitalize()


def bandwidth_figures(report: Report) -> list[Figure]:
    """One for each kind of traffic. The first is the one for which the step waits longest."""
    rates, time_s = report.bandwidth or {}, report.time_s or {}
    return [
        Figure(f"bandwidth.{cause}", f"{traffic_name(cause)} bandwidth", rate, rate_text(rate * GB), True)
        for cause in sorted(rates, key=lambda cause: -time_s.get(cause, 0))
        for rate in [rates[cause]["busbw_GBps"]]
    ]


def _memory_figures(report: Report) -> list[Figure]:
    if not (memory := report.memory):
        return []
    text = f"{memory['total_bytes'] / GIB:,.1f} of {gib_text(memory['capacity_bytes'])}"
    mood = {"tight": "warning", "does not fit": "danger"}.get(memory["verdict"], "")
    return [Figure("memory", f"fullest GPU: {memory['verdict']}", memory["total_bytes"], text, False, mood)]


def key_figures(report: Report) -> list[Figure]:
    """The pace, the bandwidth and the memory lead."""
    if not (report.step_time_s and report.tokens_per_s and report.mfu and report.error_band):
        return _memory_figures(report)
    share = report.error_band.share
    band = " (unvalidated)" if not share else f" ±{share:.0%}" if share < 1 else f", within {1 + share:.1f}×"
    rate = report.tokens_per_s / len(report.gpus_in_use)
    per_gpu = Figure("tokens_per_s", "tokens/s per GPU", rate, number_text(rate), True)
    if not (report.tpot_s and report.ttft_s and report.ttft_p50_s):
        pace = Figure("step_time_s", f"per step{band}", report.step_time_s, seconds_text(report.step_time_s), False)
        rest = [per_gpu, Figure("mfu", "MFU", report.mfu, share_text(report.mfu), True)]
    else:
        pace = Figure("tpot_s", f"per token{band}", report.tpot_s, seconds_text(report.tpot_s), False)
        if report.scenario.job.has_load:
            first_s, mood = report.ttft_p50_s, "danger" if report.overloaded else ""
            rest = [Figure("ttft_p50_s", "to first token", first_s, seconds_text(first_s), False, mood), per_gpu]
        else:
            rest = [
                Figure("ttft_s", "to first token", report.ttft_s, seconds_text(report.ttft_s), False),
                Figure("tokens_per_s", "tokens/s", report.tokens_per_s, number_text(report.tokens_per_s), True),
                Figure("max_batch", "largest batch", report.max_batch or 0, f"{report.max_batch:,}", True),
            ]
    return [pace, *bandwidth_figures(report)[:1], *_memory_figures(report), *rest]


def relative_change(value: float, before: float, more_is_better: bool = False) -> Change:
    """A sign always tells which way the figure beside it has gone, and the mood whether that is good."""
    ratio = value / before - 1 if before else float(value > 0)
    if abs(ratio) < _MIN_NOTED_CHANGE:
        return Change("no change", "muted")
    text = f"×{number_text(1 + ratio)}" if ratio >= 9 else ("+" if ratio > 0 else "−") + share_text(abs(ratio))
    return Change(text, "good" if (ratio > 0) == more_is_better else "danger")


def change_of(figure: Figure, before: Figure) -> Change:
    change, growth = relative_change(figure.value, before.value, figure.more_is_better), figure.value - before.value
    if figure.key == "memory" and change.mood != "muted":
        return change._replace(text=("+" if growth > 0 else "−") + gib_text(abs(growth)))
    return change


def changes_between(report: Report, before: Report) -> dict[str, Change]:
    """A bandwidth is set against that of the same kind of traffic, even if another mattered most before."""
    earlier = {figure.key: figure for figure in (*key_figures(before), *bandwidth_figures(before))}
    return {
        figure.key: change_of(figure, earlier[figure.key]) for figure in key_figures(report) if figure.key in earlier
    }


def verdict_sentence(report: Report, is_brief: bool = False) -> tuple[str, str]:
    """What most needs saying, and its mood."""
    if report.problems:
        return " ".join(report.problems), "danger" if report.scenario.model else "muted"
    text = (is_brief and report.bottleneck.brief) or report.bottleneck.text
    troubles = [report.loss_text, "" if report.fits else report.memory_use.overflow_text()]
    return " ".join(filter(None, [*troubles, text])), "danger" if any(troubles) or report.overloaded else ""


def job_verdict(report: Report, is_brief: bool = False) -> tuple[str, str]:
    """Among several jobs it also says which this is, and what the others cost it."""
    text, mood = verdict_sentence(report, is_brief)
    if not report.scenario.jobs:
        return text, mood
    cost = report.neighbours["text"] if report.neighbours else ""
    return f"{report.name}: {text} {'' if cost in text else cost}".strip(), mood


def load_text(job: Job) -> str:
    if job.request_rate:
        return f"{number_text(job.request_rate)} requests a second"
    if job.concurrency:
        return plural(job.concurrency, "client")
    return f"a queue of {plural(job.requests, 'request')}" if job.requests else f"batch {job.batch:,}"


def job_summary(report: Report) -> str:
    shards, program = report.shards, report.program
    if shards is None or program is None:
        return ""
    job, layout = shards.job, shards.layout
    formats = program.formats[0]
    if job.is_serving:
        settings = {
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
    else:
        partly = f" of {share_text(job.recompute_share)} of the layers" * (0 < layout.recomputed_share < 1)
        settings = {
            f"{layout.vpp} chunks a stage": layout.vpp > 1,
            shards.schedule.title: layout.schedule != "1f1b" and layout.pp > 1,
            f"{layout.global_batch:,} × {layout.seq_len:,} tokens": True,
            f"micro-batch {layout.micro_batch}": layout.micro_batch > 1,
            f"ZeRO-{job.zero}"
            + f" in groups of {layout.zero_group}" * (layout.zero_group < layout.dp * layout.cp): True,
            f"{job.recompute} recomputation{partly}": job.recompute != "none",
            "no sequence parallelism": layout.tp > 1 and not layout.sequence_parallel,
            f"{'QLoRA' if job.finetune == 'qlora' else 'LoRA'} of rank {job.lora_rank}": job.finetune != "full",
            OPTIMIZERS[job.optimizer].title: job.optimizer != "adam",
            f"{' and '.join(job.offload)} offloaded": job.offload,
            framework(job.training_framework).name if job.training_framework else "": job.training_framework,
            f"{job.stack} stack": True,
            f"with {' '.join(job.features)}": job.features,
        }
    settings |= {
        f"{job.dispatcher} dispatcher": layout.ep > 1 and job.dispatcher != "alltoall",
        "unfused attention": job.flash_attention is False,
        f"expert imbalance {job.expert_imbalance:g}": shards.model.experts and job.expert_imbalance > 1,
        f"rank order {job.rank_order}": job.rank_order != MEGATRON_ORDER,
        "hand-set stages": job.layers_per_stage,
        f"{report.scenario.placement.gpus_per_unit} GPUs a {report.cluster.wiring.machine.unit_noun}": (
            report.scenario.placement.gpus_per_unit
        ),
    }
    shown = ", ".join(text for text, applies in settings.items() if applies)
    return f"{job.kind.capitalize()} in {formats.weights}, {shards.summary()}, {shown}"


def scenario_title(report: Report) -> str:
    scenario, system = report.scenario, report.cluster.wiring.title
    return scenario.title or (f"{scenario.model.title} on {system}" if scenario.model else system)


def assumptions_line(report: Report) -> str:
    faults, band = report.scenario.faults, report.error_band
    sentences = [f"{job_summary(report)}."]
    if moved := len(report.scenario.placement.moves):
        sentences.append(f"{plural(moved, 'shard')} moved from the default placement.")
    if names := [*faults.failed, *(f"{name} at {speed:.0%}" for name, speed in faults.slowed)]:
        sentences.append(f"Faults: {', '.join(names[:4])}{f' and {len(names) - 4} more' if len(names) > 4 else ''}.")
    return " ".join([*sentences, "Modelled by Shardscope, not measured.", *([band.text] if band else [])])


def layout_summary(report: Report) -> str:
    """The settings that the planner chooses, leaving out those at their default."""
    assert report.shards
    job = report.scenario.job
    extras = {
        f"{job.vpp} chunks": job.vpp > 1,
        f"ZeRO-{job.zero}": job.zero != 1,
        f"micro-batch {job.micro_batch}": job.micro_batch > 1,
    }
    extras[f"{job.recompute} recompute"] = job.recompute != "none"
    shown = [text for text, applies in extras.items() if applies]
    if job.is_serving:
        shown = [] if job.request_rate else [load_text(job)]
    return ", ".join([report.shards.summary(), *shown])
