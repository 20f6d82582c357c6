"""The cards beside the pointer: what a chip is, and what a drop would do."""

import numpy as np

from ...analysis.drop_map import Drop, Verdict, pace_noun, pace_s
from ...core.arrays import Ints
from ...core.units import GIB, gib_text, number_text, plural, ranges_text, seconds_text, share_text
from ...engine.report import Report
from ...scenario.pools import gpus_that_leave
from ...workload.shards import Shards
from .headline import Change, bandwidth_figures, change_of, relative_change, traffic_name, used_text
from .summaries import copies_text

_MIN_NOTED_SHARE = 0.005  # of the step
_MAX_NAME_LETTERS = 16

Line = list[tuple[str, str]]  # runs of text, each with its mood; the first run of a line with several is its label


def _layers_meaning(shards: Shards, stage: int) -> str:
    layers = [layer for run in shards.partition.layers_of_stage[stage] for layer in run]
    noun = "layer" if len(layers) == 1 else "layers"
    held = f"{noun} {ranges_text(layers, 3)}" if layers else "no layer"
    role = {"whole": "", "prefill": "reads prompts, with ", "decode": "writes answers, with "}[shards.layout.role]
    place = f": stage {stage + 1} of {shards.layout.pp}" if shards.layout.pp > 1 else ""
    return role + held + place


def _experts_meaning(shards: Shards, rank: int) -> str:
    experts, copies = shards.experts_held(rank), shards.copies_held(rank)
    if not experts:
        return f"{copies_text(copies)} of {'an expert' if copies == 1 else 'experts'}"
    own = f"experts {ranges_text(experts)} of {shards.model.experts}"
    return f"{own}, and {copies_text(copies)}" if copies else own


def _slice_meaning(shards: Shards, rank: int, label: str) -> str:
    mesh, layout = shards.mesh, shards.layout
    match label[0]:
        case "T":
            return f"slice {mesh.tensor_of[rank] + 1} of {layout.tp} of each matrix"
        case "C":
            return f"part {mesh.context_of[rank] + 1} of {layout.cp} of each sequence"
        case "D":
            return f"replica {mesh.replica_of[rank] + 1} of {layout.dp}"
        case _:
            return _experts_meaning(shards, rank)


def chip_lines(job: Report, rank: int) -> list[Line]:
    """Each mark of the chip's label, with what it means."""
    assert job.shards
    shards, own = job.shards.pool_of(rank)
    device, stage = int(job.placement[rank]), int(shards.mesh.stage_of[own])
    marks = {shards.layers_label(stage): _layers_meaning(shards, stage)}
    marks |= {label: _slice_meaning(shards, own, label) for label in shards.slice_labels(own)}
    whose = f" of {job.name}" if job.scenario.jobs else ""
    used = used_text(job.memory_use.device_bytes[device], job.cluster.memory_bytes[device])
    return [
        [(f"Rank {rank}{whose} on {job.cluster.device_name(device)}", "text")],
        *([(mark, "muted"), (meaning, "text")] for mark, meaning in marks.items()),
        [("Memory", "muted"), (used, "danger" if job.memory_use.fill[device] > 1 else "text")],
    ]


def drop_verb(report: Report, ranks: Ints, targets: Ints, shares: bool) -> str:
    others = (job.placement for job in report.jobs if job is not report)
    occupied = np.concatenate([np.delete(report.placement, ranks), *others])
    if not np.isin(occupied, targets).any():
        return "Move"
    return "Share" if shares else "Swap"


def drop_heading(report: Report, verb: str, targets: Ints) -> Line:
    cluster = report.cluster
    if len(targets) == 1:
        place = cluster.device_name(targets[0])
    else:
        place = f"GPUs {ranges_text(cluster.gpu_of[targets].tolist(), 2)}"
        units = np.unique(cluster.unit_of[targets])
        if len(units) == 1 and cluster.wiring.units > 1:
            place += f" of {cluster.wiring.machine.unit_noun} {units[0]}"
    return [({"Move": "Move to ", "Share": "Share ", "Swap": "Swap with "}[verb] + place, "text")]


def pool_heading(report: Report, ranks: Ints) -> Line:
    assert report.shards
    other = "decode" if ranks[0] >= report.shards.layout.ranks else "prefill"
    return [(f"Give {plural(gpus_that_leave(report.shards, ranks), 'GPU')} to the {other} pool", "text")]


def _change_line(label: str, before: str, after: str, change: Change) -> Line:
    values = f"{before} → {after}" if change.is_noted else after
    return [(label, "muted"), (f"{values}  ", "text"), change]


def _pace_line(label: str, before_s: float, after_s: float) -> Line:
    if np.isnan(before_s):
        return [(label, "muted"), (seconds_text(after_s), "text")]
    return _change_line(label, seconds_text(before_s), seconds_text(after_s), relative_change(after_s, before_s))


def pace_lines(before: Report, drop: Drop) -> list[Line]:
    """All that the drop map knows of a drop."""
    if drop.verdict == Verdict.CANNOT_RUN:
        return [[("It could not run there", "danger")]]
    noun = pace_noun(before)
    return [] if np.isnan(drop.pace_s) else [_pace_line(noun.capitalize(), pace_s(before, noun), drop.pace_s)]


def _pools_text(report: Report) -> str:
    assert report.shards
    return " + ".join(f"{pool.layout.ranks:,}" for pool, _ in report.shards.pools[::-1])


def _service_lines(before: Report, after: Report) -> list[Line]:
    """The parts of a request's time, for a job whose drops are judged by that time."""
    if pace_noun(before) != "request" or not (after.tokens_per_s and after.ttft_p50_s and after.tpot_s):
        return []
    rate, earlier_rate = after.tokens_per_s, before.tokens_per_s or after.tokens_per_s
    change = relative_change(rate, earlier_rate, more_is_better=True)
    lines = [
        _pace_line("First token", before.ttft_p50_s or np.nan, after.ttft_p50_s),
        _pace_line("Token", before.tpot_s or np.nan, after.tpot_s),
        _change_line("Tokens/s", number_text(earlier_rate), number_text(rate), change),
    ]
    if after.shards is not before.shards:
        lines.append([("Prefill + decode", "muted"), (f"{_pools_text(before)} → {_pools_text(after)} GPUs", "text")])
        if (idle := before.gpus - after.gpus) > 0:
            lines.append([("Left idle", "muted"), (f"{plural(idle, 'GPU')}, too few for a whole replica", "warning")])
    return lines


def _bandwidth_lines(before: Report, after: Report) -> list[Line]:
    """One for the traffic that the step waits for longest, and one for the traffic whose time changes most."""
    figures = bandwidth_figures(after)
    earlier = {figure.key: figure for figure in bandwidth_figures(before)}
    was_s, is_s = before.time_s or {}, after.time_s or {}
    change_s = {figure: abs(is_s.get(figure.cause, 0) - was_s.get(figure.cause, 0)) for figure in figures}
    notable = [figure for figure in figures if change_s[figure] > _MIN_NOTED_SHARE * (after.step_time_s or 0)]
    most_changed = sorted(notable, key=change_s.__getitem__)[-1:]
    lines = []
    for figure in dict.fromkeys(figures[:1] + most_changed):
        old = earlier.get(figure.key, figure)
        label = f"{traffic_name(figure.cause)} traffic"
        lines.append(_change_line(label, old.text, figure.text, change_of(figure, old)))
    return lines


def _memory_line(before: Report, after: Report, sources: Ints, targets: Ints) -> Line:
    """It describes the fullest target, unless the targets fit and the drop leaves another GPU too full."""
    fill = after.memory_use.fill
    others = sources if after.shards is before.shards else after.placement
    is_elsewhere = fill[targets].max() <= 1 < fill[others].max()
    devices = others if is_elsewhere else targets
    device = int(devices[fill[devices].argmax()])
    was_bytes, used_bytes = before.memory_use.device_bytes[device], after.memory_use.device_bytes[device]
    over_bytes = used_bytes - after.memory_use.usable_bytes[device]
    state = f"{gib_text(over_bytes)} over" if over_bytes > 0 else f"{share_text(fill[device])} full"
    if is_elsewhere:
        state += f" on {after.cluster.device_name(device)}"
    sizes = gib_text(used_bytes)
    if gib_text(was_bytes) != sizes:
        sizes = f"{was_bytes / GIB:,.1f} → {sizes}"
    return [("Memory", "muted"), (f"{sizes}  ", "text"), (state, "danger" if over_bytes > 0 else "muted")]


def _neighbour_lines(before: Report, after: Report) -> list[Line]:
    """The other job whose pace changes most, and a count of any more that change."""
    changed = []
    for old, new in zip(before.jobs, after.jobs, strict=True):
        if new is after or not old.runnable:
            continue
        if not new.runnable:
            return [[(f"{new.name} could not run", "danger")]]
        old_s, new_s = pace_s(old, pace_noun(old)), pace_s(new, pace_noun(old))
        if relative_change(new_s, old_s).is_noted:
            changed.append((abs(np.log(new_s / old_s)), _pace_line(new.name[:_MAX_NAME_LETTERS], old_s, new_s)))
    if not changed:
        return []
    _, line = max(changed, key=lambda each: each[0])
    return [line] if len(changed) == 1 else [line, [(f"and {plural(len(changed) - 1, 'other job')}", "muted")]]


def outcome_lines(before: Report, after: Report, sources: Ints, targets: Ints) -> list[Line]:
    """What follows the pace, once the drop has been evaluated in full."""
    return [
        *_service_lines(before, after),
        *_bandwidth_lines(before, after),
        _memory_line(before, after, sources, targets),
        *_neighbour_lines(before, after),
    ]
