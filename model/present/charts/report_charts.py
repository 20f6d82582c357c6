"""The charts of one report."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ...analysis.calibration import measured_devices
from ...core.arrays import Floats
from ...core.caching import cached_on_owner
from ...core.errors import ShardscopeError
from ...core.units import GB, GIB, TERA, bytes_text, gib_text, number_text, plural, ranges_text, rate_text, seconds_text
from ...cost.compute import kernels_by_layer
from ...cost.site import CAUSES
from ...engine.evaluator import Evaluator, evaluate
from ...engine.report import Report
from ...engine.timeline import timeline_of
from ...engine.titles import CAUSE_TITLES, PART_TITLES, PASS_TITLES
from ...network.algorithms import Algorithm, Operation, bus_factor
from ...network.collectives import Collective
from ...network.pairs import bandwidth_matrix
from ...scenario.records import Scenario
from ...workload.schedules.schedule import Pass
from ..inspection.sections import Explain
from .marks import (
    Axis,
    Bars,
    Chart,
    Dots,
    Heat,
    Line,
    Mark,
    Note,
    empty_chart,
    linear_axis,
    log_axis,
    rows_axis,
    time_axis,
)

CAUSE_COLOURS = dict(zip(CAUSES, ("c0", "c1", "c3", "c4", "c2", "c5", "muted", "c6"), strict=True))
PART_COLOURS = dict(zip(PART_TITLES, ("c0", "c1", "c2", "c4", "c3", "muted"), strict=True))
_PASS_COLOURS = {Pass.FORWARD: "c0", Pass.BACKWARD: "c2", Pass.INPUT_GRADIENT: "c3", Pass.WEIGHT_GRADIENT: "c4"}
_MAX_MEMORY_BARS = 144
_MAX_RULED_GPUS, _MAX_NAMED_RATES = 32, 5
_MIN_LABELLED_SHARE = 0.09
_ALGORITHM_TITLES = {
    "ring": "Ring",
    "tree": "Tree",
    "nvls": "In-switch (NVLS)",
    "pat": "Aggregated trees (PAT)",
    "direct": "Direct",
}


_BAR_PARTS = [
    *((CAUSE_TITLES[cause], CAUSE_COLOURS[cause], f"time_s.{cause}") for cause in CAUSES),
    ("Others' prefills", "c7", "tpot_s"),
]


def _bar_s(report: Report) -> list[float]:
    """A serving job's bar goes on past its decode step, to the time for a token."""
    stalls_s = report.tpot_s - report.step_time_s if report.tpot_s and report.step_time_s else 0.0
    return [*((report.time_s or {}).get(cause, 0.0) for cause in CAUSES), stalls_s]


def step_time_chart(rows: Sequence[tuple[str, Report]]) -> Chart:
    """One stacked bar for each report."""
    times = np.array([_bar_s(report) for _, report in rows])
    if not times.any():
        return empty_chart("Step time by cause", rows[0][1].problems[0])
    longest_s = times.sum(axis=1).max()
    ends, y = times.cumsum(axis=1), np.arange(len(rows))
    marks: list[Mark] = []
    for i, (title, colour, figure) in enumerate(_BAR_PARTS):
        if times[:, i].any():
            starts = ends[:, i] - times[:, i]
            marks.append(
                Bars(
                    title,
                    colour,
                    starts,
                    ends[:, i],
                    y - 0.36,
                    y + 0.36,
                    Explain(figure),
                )
            )
            wide = np.flatnonzero(times[:, i] > _MIN_LABELLED_SHARE * longest_s)
            marks += [
                Note(
                    seconds_text(times[row, i]),
                    (starts[row] + ends[row, i]) / 2,
                    int(row),
                    f"on {colour}",
                )
                for row in wide
            ]
    title = "Time per token by cause" if rows[-1][1].tpot_s else "Step time by cause"
    return Chart(title, time_axis(longest_s), rows_axis([name for name, _ in rows], max_ticks=24), marks)


def memory_chart(report: Report) -> Chart:
    """A large system has one bar for each run of GPUs: the fullest of them."""
    title = "Memory per GPU"
    if not report.memory:
        return empty_chart(title, report.problems[0])
    order = report.cluster.slots(None)
    run = -(-len(order) // _MAX_MEMORY_BARS)
    runs = np.pad(order, (0, -len(order) % run), mode="edge").reshape(-1, run)
    shown = runs[np.arange(len(runs)), report.memory_use.fill[runs].argmax(axis=1)]
    x, base = np.arange(len(shown)), np.zeros(len(shown))
    marks: list[Mark] = []
    for part, colour in PART_COLOURS.items():
        sizes = report.memory_use.part_bytes(part)[shown] / GIB
        if sizes.any():
            marks.append(
                Bars(PART_TITLES[part], colour, x - 0.4, x + 0.4, base, base + sizes, Explain(f"memory.{part}"))
            )
            base = base + sizes
    capacity = report.cluster.memory_bytes[shown] / GIB
    name = f"Capacity, {gib_text(capacity[0] * GIB)}" if np.ptp(capacity) == 0 else "Capacity"
    marks.append(Line(name, "danger", (x[:, None] + (-0.5, 0.5)).ravel(), np.repeat(capacity, 2), is_dashed=True))
    labelled = x[:: 2 ** max(int(np.ceil(np.log2(len(x) / 12))), 0)]
    ticks = tuple((float(i), report.cluster.device_name(runs[i, 0]).partition(" (")[0]) for i in labelled)
    caption = f"Each bar is the fullest of {run} GPUs." if run > 1 else ""
    return Chart(
        title,
        Axis("", -0.6, len(x) - 0.4, ticks),
        linear_axis("GiB", 1.08 * max(base.max(), capacity.max())),
        marks,
        caption,
    )


def bandwidth_chart(report: Report) -> Chart:
    cluster, timing = report.cluster, report.timing
    devices, rates = bandwidth_matrix(cluster)
    if not rates.any():
        return empty_chart("GPU-to-GPU bandwidth", "There is no pair of GPUs with a route between them.")
    low, high = rates[rates > 0].min(), rates.max()

    def shares_of(values: Floats) -> Floats:
        """Short of the ramp's glaring end; and in its middle where all pairs are equal."""
        return 0.9 * np.log(np.where(values > 0, values, np.nan) / low * 1.2) / np.log(max(high / low, 1.3) * 1.2)

    def tip(row: int, column: int) -> str:
        return (
            f"{cluster.device_name(devices[row])} → {cluster.device_name(devices[column])}: "
            f"{rate_text(rates[row, column])}"
        )

    distinct = np.unique(rates[rates > 0])
    if len({rate_text(rate) for rate in distinct}) > _MAX_NAMED_RATES:
        distinct = np.geomspace(low, high, _MAX_NAMED_RATES)
    levels = dict(zip(map(rate_text, distinct), shares_of(distinct).tolist(), strict=True))
    marks: list[Mark] = [Heat(shares_of(rates), list(levels.items()), tip)]
    if len(devices) <= _MAX_RULED_GPUS:
        edges = np.arange(len(devices) - 1) + 0.5
        starts, ends = 0 * edges - 0.5, 0 * edges + len(devices) - 0.5
        marks += [
            Bars("", "window", edges - 0.01, edges + 0.01, starts, ends),
            Bars("", "window", starts, ends, edges - 0.05, edges + 0.05),
        ]
    if timing and report.shards:
        place = np.full(cluster.devices, -1)
        place[devices] = np.arange(len(devices))
        groups = [place[timing.placement[report.shards.mesh.groups(kind).members]] for kind in timing.traffic.routed]
        pairs = np.concatenate(
            [np.stack([members, np.roll(members, -1, axis=1)], axis=2).reshape(-1, 2) for members in groups]
            or [np.empty((0, 2), int)]
        )
        pairs = pairs[pairs.min(axis=1) >= 0]
        marks.append(Dots("Neighbours in this job", "c2", pairs[:, 1], pairs[:, 0], 6 if len(devices) <= 16 else 3))
    labels = [str(gpu) for gpu in cluster.gpu_of[devices]]
    columns = rows_axis(labels, "", 24)
    caption = "Usable, each way, with nothing else on the links" + (
        ", for a sample of the GPUs." if len(devices) < cluster.devices else "."
    )
    return Chart(
        "GPU-to-GPU bandwidth",
        columns._replace(low=columns.high, high=columns.low),
        rows_axis(labels, "GPU", 4),
        marks,
        caption,
    )


def timeline_chart(report: Report) -> Chart:
    timing, title = report.timing, "Pipeline timeline"
    if timing is None:
        return empty_chart(title, report.problems[0])
    line = timeline_of(timing)
    stages, starts_s = len(line.stage_start_s), line.stage_start_s
    y, ends_s = np.arange(stages), starts_s + line.shown_s
    last_s = float(ends_s.max()) + line.tail_s
    bubble = Explain("time_s.bubble") if timing.time_s["bubble"] else None
    marks: list[Mark] = [Bars("Bubble", "faint", starts_s, ends_s, y - 0.4, y + 0.4, bubble)]
    drawn_end_s = line.end_s - 0.06 * (line.end_s - line.start_s)
    for kind, colour in _PASS_COLOURS.items():
        if (chosen := line.kind == kind).any():
            rows = line.stage[chosen]
            marks.append(
                Bars(PASS_TITLES[kind], colour, line.start_s[chosen], drawn_end_s[chosen], rows - 0.4, rows + 0.4)
            )
    if line.tail_s:
        marks.append(Bars("Gradients and update", "c1", ends_s, ends_s + line.tail_s, y - 0.4, y + 0.4))
    axis, sentences = time_axis(last_s), []
    if line.cut_s:
        gap, at_s = 0.006 * last_s, line.cut_at_s
        marks.append(Bars("", "window", [at_s - gap], [at_s + gap], [-0.5], [stages - 0.5]))
        before = [tick for tick in axis.ticks if tick[0] < 0.88 * at_s]
        after = [(x, seconds_text(line.true_s(x))) for x in np.linspace(at_s, last_s, 4)[1:].tolist()]
        axis = axis._replace(high=1.03 * last_s, ticks=(*before, (at_s, "…"), *after))
    if left_out := line.microbatches - line.microbatches_shown:
        sentences.append(f"{left_out:,} of the {line.microbatches:,} micro-batches are cut out.")
    if starts_s.any():
        sentences.append("Each stage starts its next step without waiting for the others.")
    return Chart(title, axis, rows_axis([str(s + 1) for s in y], "Stage", 4), marks, " ".join(sentences))


def roofline_chart(report: Report) -> Chart:
    program, title = report.program, "Roofline"
    if program is None or not report.runnable:
        return empty_chart(title, report.problems[0])
    kind = report.cluster.kind_of[report.placement[0]]
    gpu, inputs = report.cluster.gpu_kinds[kind], program.inputs[kind]
    passes = [("Decode, " if program.is_serving else "", 11, kernels_by_layer(inputs, program.phase))]
    if program.is_serving:
        passes.append(("Prefill, ", 7, kernels_by_layer(inputs, "prefill")))
    marks: list[Mark] = []
    colours: dict[str, str] = {}
    peak, memory_rate = inputs.gpu.linear_peak_flops_per_s, gpu.memory_GBps * GB
    intensities, rates = [peak / memory_rate / 30, peak / memory_rate * 10], [peak]
    for phase, size_px, kernels in passes:
        for kernel in (kernel for of_layer in kernels.values() for kernel in of_layer if kernel.flops):
            flops, moved_bytes, time_s = float(kernel.flops), float(kernel.moved_bytes), float(kernel.time_s)
            intensity, rate = flops / moved_bytes, flops / time_s
            family = next((word for word in ("experts", "MLP") if word in kernel.name), kernel.name)
            name = "" if family in colours else family  # once in the key
            colour = colours.setdefault(family, f"c{len(colours) % 8}")
            tip = f"{number_text(intensity)} FLOPs/byte, {number_text(rate / TERA)} TFLOPS, {seconds_text(time_s)}"
            where = np.log10([intensity]), np.log10([rate / TERA])
            marks.append(Dots(name, colour, *where, size_px, [f"{phase}{kernel.name}: {tip}"]))
            intensities, rates = [*intensities, intensity], [*rates, rate]
    x = np.array([min(intensities), peak / memory_rate, 2 * max(intensities)])
    roof = np.minimum(x * memory_rate, peak) / TERA
    marks.insert(
        0,
        Line(
            f"{number_text(peak / TERA)} TFLOPS {program.formats[kind].linear}, {rate_text(memory_rate)}",
            "text",
            np.log10(x),
            np.log10(roof),
        ),
    )
    return Chart(
        title,
        log_axis("FLOPs per byte", x),
        log_axis("TFLOPS", [*roof, *(np.array(rates) / TERA)], 3),
        marks,
        "Large dots decode, small ones prefill." if program.is_serving else "The forward pass.",
    )


@cached_on_owner(max_size=1)
def _batch_sweep(scenario: Scenario, batches: tuple[int, ...]) -> Floats:
    """Rows of throughput, milliseconds a token, and whether it fits."""
    evaluator = Evaluator()
    reports = (evaluator.evaluate(replace(scenario, job=replace(scenario.job, batch=size))) for size in batches)
    return np.array([(report.tokens_per_s, (report.tpot_s or 0) * 1e3, report.fits) for report in reports]).T


def latency_chart(report: Report, swept: Scenario | None = None) -> Chart:
    """During a drag the curve stays that of `swept`, the scenario before it, and only the marker moves."""
    title = "Latency against throughput"
    if report.tpot_s is None or report.tokens_per_s is None:
        return empty_chart(title, report.problems[0] if report.problems else "This chart is for serving jobs.")
    batch, most = report.scenario.job.batch, (evaluate(swept) if swept else report).max_batch or 0
    batches = sorted(
        {2**power for power in range(min(max(most, batch), 2**16).bit_length() + 1)} | {batch, max(most, 1)}
    )
    rate, tpot_ms, fits = _batch_sweep(swept or report.scenario, tuple(batches))
    x, y, fits = np.log10(rate), np.log10(tpot_ms), fits > 0
    tips = np.array(
        [
            f"Batch {size:,}: {number_text(a)} tokens/s, {number_text(b)} ms a token"
            for size, a, b in zip(batches, rate, tpot_ms, strict=True)
        ]
    )
    marks: list[Mark] = [Line("", "muted", x, y)]
    for name, colour, chosen in (("Fits", "c0", fits), ("Does not fit", "danger", ~fits)):
        marks += [Dots(name, colour, x[chosen], y[chosen], 8, tips[chosen].tolist())] * bool(chosen.any())
    marks.append(Dots(f"Batch {batch:,}", "c1", [np.log10(report.tokens_per_s)], [np.log10(report.tpot_s * 1e3)], 13))
    return Chart(
        title,
        log_axis("tokens/s", rate),
        log_axis("ms a token", tpot_ms, 4),
        marks,
        f"Batch sizes from 1 to {batches[-1]:,}; up to {most:,} fit.",
    )


def collective_chart(report: Report, devices: Sequence[int], operation: Operation, forced: Algorithm | None) -> Chart:
    title = "Bus bandwidth against message size"
    try:
        collective = Collective(report.cluster, devices, operation)
        large = collective.run(GIB, forced)
    except ShardscopeError as error:
        return empty_chart(
            title,
            str(error)
            if len(devices) > 1
            else "Select two or more GPUs: Ctrl-click them, or Shift-drag a box around them.",
        )
    powers = np.arange(10, 34.1, 0.5)
    curves = {algorithm: collective.bus_GBps(2**powers, algorithm) for algorithm in collective.algorithms}
    marks: list[Mark] = [
        Line(_ALGORITHM_TITLES[algorithm], f"c{i}", powers, curve, is_dashed=forced not in (None, algorithm))
        for i, (algorithm, curve) in enumerate(curves.items())
    ]
    best = curves[forced] if forced else np.max(list(curves.values()), axis=0)
    tips = [
        f"{bytes_text(2**p)}: {number_text(rate)} GB/s by {collective.run(int(2**p), forced).algorithm}"
        for p, rate in zip(powers[::4], best[::4], strict=True)
    ]
    marks.append(Dots("Forced" if forced else "NCCL's choice", "text", powers[::4], best[::4], 5, tips))
    top = max(curve.max() for curve in curves.values())
    measured = report.scenario.measured
    if measured and measured.op == operation and sorted(devices) == measured_devices(report.scenario):
        sizes, times_us = (
            np.array([point for point in measured.points if 2**10 <= point[0] <= 2**34], dtype=float).reshape(-1, 2).T
        )
        rates = sizes / times_us / 1e3 * float(bus_factor(operation, len(devices)))
        tips = [
            f"Measured at {bytes_text(size)}: {number_text(rate)} GB/s" for size, rate in zip(sizes, rates, strict=True)
        ]
        marks.append(Dots("Measured", "c3", np.log2(sizes), rates, 9, tips))
        top = max(top, rates.max(initial=0))
    ticks = tuple((float(power), bytes_text(2**power)) for power in range(10, 35, 4))
    where = f"GPUs {ranges_text(devices, 3)}" if len(devices) <= 16 else plural(len(devices), "GPU")
    caption = f"{where}: 1 GiB in {seconds_text(large.time_s)}, limited by {large.limit}."
    return Chart(
        title,
        Axis("", 9.6, 34.4, ticks),
        linear_axis("bus GB/s", 1.08 * top, ticks=4),
        marks,
        caption,
    )
