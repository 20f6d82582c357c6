"""The planner's layouts as rows."""

from collections.abc import Sequence

from ...analysis.planning.candidates import Space
from ...analysis.serving_load import load_key
from ...core.units import gib_text, number_text, seconds_text, share_text
from ...engine.report import Report
from ...workload.frameworks import framework, frameworks_that_run
from ...workload.shards import Shards
from ..inspection.sections import Table

_TITLES = {"vpp": "Chunks", "zero": "ZeRO", "micro_batch": "Micro", "global_batch": "Batch", "recompute": "Recompute"}
_LOAD_TITLES = {"request_rate": "Most requests/s", "concurrency": "Clients", "requests": "Batch", "batch": "Batch"}


def _degrees(space: Space) -> list[str]:
    return ["tp", "pp", "dp", "ep"] if space.model.experts else ["tp", "pp", "dp"]


def _gpus_text(report: Report) -> str:
    fill = report.scenario.placement.gpus_per_unit
    return f"{report.gpus:,} ({fill} a {report.cluster.wiring.machine.unit_noun})" if fill else f"{report.gpus:,}"


def _frameworks_text(shards: Shards) -> str:
    names = [framework(name).name for name in frameworks_that_run(shards.layout)]
    if len(names) > 2:
        names[2:] = ["…"]
    return ", ".join(names) or "none"


def _training_row(report: Report, keys: list[str]) -> list[str]:
    assert report.shards
    job = report.scenario.job
    split = job.layers_per_stage
    ends = f", ends {split[0]} and {split[-1]}" if split else ""
    return [
        seconds_text(report.step_time_s or 0),
        number_text(report.tokens_per_s or 0),
        share_text(report.mfu or 0),
        gib_text(report.fullest_bytes),
        _gpus_text(report),
        *(str(getattr(job, key)) for key in keys),
        f"{job.schedule}{ends}" if job.pp > 1 else "–",
        _frameworks_text(report.shards),
    ]


def training_table(space: Space, reports: Sequence[Report]) -> Table:
    keys = [*_degrees(space), "cp", "vpp", "zero", "micro_batch", "recompute"]
    if space.batch_range:
        keys.append("global_batch")
    columns = ["Step", "Tokens/s", "MFU", "Memory", "GPUs", *(_TITLES.get(key, key.upper()) for key in keys)]
    return Table("Best layouts", [*columns, "Pipeline", "Runs in"], [_training_row(each, keys) for each in reports])


def _serving_cells(report: Report, most: Report, load: str) -> dict[str, str]:
    assert report.shards
    job, pool = most.scenario.job, report.shards.prefill
    amount = (job.max_requests or job.batch) if load == "requests" else getattr(job, load)
    return {
        "Per token": seconds_text(report.tpot_s or 0),
        "First token": seconds_text(report.ttft_s or 0),
        "Tokens/s": number_text(report.tokens_per_s or 0),
        "MFU": share_text(report.mfu or 0),
        "Memory": gib_text(report.fullest_bytes),
        "GPUs": _gpus_text(report),
        **{key.upper(): str(getattr(job, key)) for key in ("tp", "pp", "dp", "ep")},
        "Decode": report.shards.degrees_text(),
        "Prefill": pool.degrees_text() if pool else "the same GPUs",
        _LOAD_TITLES[load]: f"{amount:,.10g}",
    }


def serving_table(space: Space, reports: Sequence[Report], fullest: Sequence[Report]) -> Table:
    """`fullest` are the same deployments at the most load that they take."""
    load, service, use = load_key(space.job), ["Per token", "First token", "Tokens/s"], ["MFU", "Memory", "GPUs"]
    if any(report.scenario.job.prefill for report in reports):
        columns = [*service, "Decode", "Prefill", _LOAD_TITLES[load], *use]
    else:
        columns = [*service, *use, *(key.upper() for key in _degrees(space)), _LOAD_TITLES[load]]
    rows = (_serving_cells(*pair, load) for pair in zip(reports, fullest, strict=True))
    return Table("Best layouts", columns, [[row[column] for column in columns] for row in rows])
