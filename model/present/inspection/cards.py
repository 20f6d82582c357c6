"""The cards beside the pointer: what a chip is, and what a drop would do."""

import numpy as np

from ...analysis.drop_map import Drop, Verdict, pace_noun, pace_s
from ...core.arrays import Ints
from ...core.units import gib_text, number_text, plural, ranges_text, seconds_text, share_text
from ...engine.report import Report
from .headline import bandwidth_figures, change_of, relative_change, traffic_name

_MIN_NOTED_SHARE = 0.005  # of the step

Line = list[tuple[str, str]]  # runs of text, each with its mood; the first run of a line with several is its label


def chip_lines(job: Report, rank: int) -> list[Line]:
    """Each mark of the chip's label, with what it means."""
    assert job.shards
    shards, own = job.shards.pool_of(rank)
    mesh, layout, device = shards.mesh, shards.layout, int(job.placement[rank])
    stage = int(mesh.stage_of[own])
    layers = [layer for run in shards.partition.layers_of_stage[stage] for layer in run]
    held = f"{'layer' if len(layers) == 1 else 'layers'} {ranges_text(layers, 3)}" if layers else "no layer"
    role = {"whole": "", "prefill": "reads prompts, with ", "decode": "writes answers, with "}[layout.role]
    copies = f"; those from {shards.model.experts} on are copies" * bool(layout.redundant_experts)
    meanings = {
        "E": f"experts {ranges_text(shards.experts_held(own))} of {shards.model.experts}{copies}",
        "T": f"slice {mesh.tensor_of[own] + 1} of {layout.tp} of each matrix",
        "C": f"part {mesh.context_of[own] + 1} of {layout.cp} of each sequence",
        "D": f"replica {mesh.replica_of[own] + 1} of {layout.dp}",
    }
    marks = {shards.layers_label(stage): role + held + f": stage {stage + 1} of {layout.pp}" * (layout.pp > 1)}
    marks |= {label: meanings[label[0]] for label in shards.slice_labels(own)}
    whose = f" of {job.name}" * bool(job.scenario.jobs)
    used = f"{gib_text(job.memory_use.device_bytes[device]).split()[0]} of {gib_text(job.cluster.memory_bytes[device])}"
    return [
        [(f"Rank {rank}{whose} on {job.cluster.device_name(device)}", "text")],
        *([(mark, "muted"), (meaning, "text")] for mark, meaning in marks.items()),
        [("Memory", "muted"), (used, "danger" if job.memory_use.fill[device] > 1 else "text")],
    ]


def drop_verb(report: Report, ranks: Ints, targets: Ints, shares: bool) -> str:
    others = (job.placement for job in report.jobs if job is not report)
    is_occupied = np.isin(np.concatenate([np.delete(report.placement, ranks), *others]), targets).any()
    return "Move" if not is_occupied else "Share" if shares else "Swap"


def drop_heading(report: Report, verb: str, targets: Ints) -> Line:
    cluster = report.cluster
    units = np.unique(cluster.unit_of[targets])
    where = f" of {cluster.wiring.machine.unit_noun} {units[0]}" * (len(units) == 1 < cluster.wiring.units)
    many = f"GPUs {ranges_text(cluster.gpu_of[targets].tolist(), 2)}{where}"
    place = cluster.device_name(targets[0]) if len(targets) == 1 else many
    return [({"Move": "Move to ", "Share": "Share ", "Swap": "Swap with "}[verb] + place, "text")]


def pool_heading(report: Report, ranks: Ints) -> Line:
    assert report.shards
    other = "decode" if ranks[0] >= report.shards.layout.ranks else "prefill"
    return [(f"Give {plural(len(np.unique(report.placement[ranks])), 'GPU')} to the {other} pool", "text")]


def _pace_line(label: str, before_s: float, after_s: float) -> Line:
    if np.isnan(before_s):
        return [(label, "muted"), (seconds_text(after_s), "text")]
    change = relative_change(after_s, before_s)
    earlier = f"{seconds_text(before_s)} → " * (change.mood != "muted")
    return [(label, "muted"), (f"{earlier}{seconds_text(after_s)}  ", "text"), change]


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
    """Where a request's time is the pace, these are what it is made of."""
    if pace_noun(before) != "request" or not (after.tokens_per_s and after.ttft_p50_s and after.tpot_s):
        return []
    rate, earlier_rate = after.tokens_per_s, before.tokens_per_s or after.tokens_per_s
    change = relative_change(rate, earlier_rate, more_is_better=True)
    rates = f"{number_text(earlier_rate)} → " * (change.mood != "muted") + f"{number_text(rate)}  "
    lines = [
        _pace_line("First token", before.ttft_p50_s or np.nan, after.ttft_p50_s),
        _pace_line("Token", before.tpot_s or np.nan, after.tpot_s),
        [("Tokens/s", "muted"), (rates, "text"), change],
    ]
    if after.shards is not before.shards:
        lines.append([("Prefill + decode", "muted"), (f"{_pools_text(before)} → {_pools_text(after)} GPUs", "text")])
    return lines


def _bandwidth_lines(before: Report, after: Report) -> list[Line]:
    """Of the traffic that matters most; and of another, if the drop changes its time more."""
    earlier, figures = {figure.key: figure for figure in bandwidth_figures(before)}, bandwidth_figures(after)
    was_s, is_s, lines = before.time_s or {}, after.time_s or {}, []
    moved_s = {figure: abs(is_s.get(figure.cause, 0) - was_s.get(figure.cause, 0)) for figure in figures}
    notable = [figure for figure in figures if moved_s[figure] > _MIN_NOTED_SHARE * (after.step_time_s or 0)]
    for figure in dict.fromkeys(figures[:1] + sorted(notable, key=moved_s.__getitem__)[-1:]):
        old = earlier.get(figure.key, figure)
        change = change_of(figure, old)
        text = f"{old.text} → " * (change.mood != "muted") + f"{figure.text}  "
        lines.append([(f"{traffic_name(figure.cause)} traffic", "muted"), (text, "text"), change])
    return lines


def _memory_line(before: Report, after: Report, sources: Ints, targets: Ints) -> Line:
    """Of the fullest target; or of another GPU, if the drop leaves that one too full."""
    fill, others = after.memory_use.fill, sources if after.shards is before.shards else after.placement
    is_source = fill[targets].max() <= 1 < fill[others].max()
    devices = others if is_source else targets
    device = int(devices[fill[devices].argmax()])
    was_bytes, used_bytes = before.memory_use.device_bytes[device], after.memory_use.device_bytes[device]
    over_bytes = used_bytes - after.memory_use.usable_bytes[device]
    state = f"{gib_text(over_bytes)} over" if over_bytes > 0 else f"{share_text(fill[device])} full"
    sizes = f"{gib_text(was_bytes).split()[0]} → " * (gib_text(was_bytes) != gib_text(used_bytes)) + gib_text(
        used_bytes
    )
    where = f" on {after.cluster.device_name(device)}" * bool(is_source)
    return [("Memory", "muted"), (f"{sizes}  ", "text"), (state + where, "danger" if over_bytes > 0 else "muted")]


def _neighbour_lines(before: Report, after: Report) -> list[Line]:
    """The other job whose pace changes most, and a count of any more that change."""
    pairs = [(old, new) for old, new in zip(before.jobs, after.jobs, strict=True) if new is not after and old.runnable]
    if stopped := [new.name for _, new in pairs if not new.runnable]:
        return [[(f"{stopped[0]} could not run", "danger")]]
    paces = [(new.name, pace_s(old, pace_noun(old)), pace_s(new, pace_noun(old))) for old, new in pairs]
    changed = [(name, old_s, new_s) for name, old_s, new_s in paces if relative_change(new_s, old_s).mood != "muted"]
    changed.sort(key=lambda each: -abs(np.log(each[2] / each[1])))
    lines = [_pace_line(name[:16], old_s, new_s) for name, old_s, new_s in changed[:1]]
    return lines + [[(f"and {plural(len(changed) - 1, 'other job')}", "muted")]] * (len(changed) > 1)


def outcome_lines(before: Report, after: Report, sources: Ints, targets: Ints) -> list[Line]:
    """What follows the pace, once the drop has been evaluated in full."""
    return [
        *_service_lines(before, after),
        *_bandwidth_lines(before, after),
        _memory_line(before, after, sources, targets),
        *_neighbour_lines(before, after),
    ]
