"""Each kernel's rate against its arithmetic intensity, under the GPU's two limits."""

import numpy as np

from ...core.units import GB, TERA, number_text, rate_text, seconds_text
from ...cost.compute import kernels_by_layer
from ...cost.roofline import Kernel
from ...engine.report import Report
from ...workload.operations import Phase
from .marks import Chart, Dots, Line, Mark, Tag, empty_chart, log_axis

_TITLE = "Roofline"
_MAX_LABELS = 7  # in each phase, for the kernels that take longest
_ONE_LABEL_DECADES = 0.1  # kernels of one family that lie closer than this share a label


def _kernel_dots(kernels: list[Kernel], title: str, colour: str, size_px: int) -> Dots:
    flops, moved_bytes, times_s = np.array([[k.flops, k.moved_bytes, k.time_s] for k in kernels], dtype=float).T
    intensities, rates = flops / moved_bytes, flops / times_s / TERA
    tips = [
        f"{title}, {kernel.name}: {number_text(intensity)} FLOPs/byte, {number_text(rate)} TFLOPS, "
        f"{seconds_text(time_s)}"
        for kernel, intensity, rate, time_s in zip(kernels, intensities, rates, times_s, strict=True)
    ]
    return Dots(title, colour, np.log10(intensities), np.log10(rates), size_px, tips)


def _new_tags(kernels: list[Kernel], dots: Dots, earlier: list[Tag]) -> list[Tag]:
    """For the kernels that take longest, unless a tag of the same name is already near."""
    tags = list(earlier)
    times_s = np.array([kernel.time_s for kernel in kernels], dtype=float)
    for i in np.argsort(-times_s)[:_MAX_LABELS].tolist():
        name = next((word for word in ("experts", "MLP") if word in kernels[i].name), kernels[i].name)
        x, y = dots.x[i], dots.y[i]
        if not any(tag.text == name and np.hypot(tag.x - x, tag.y - y) < _ONE_LABEL_DECADES for tag in tags):
            tags.append(Tag(name, x, y))
    return tags[len(earlier) :]


def roofline_chart(report: Report) -> Chart:
    program = report.program
    if program is None or not report.runnable:
        return empty_chart(_TITLE, report.problems[0])
    kind = report.cluster.kind_of[report.placement[0]]
    gpu, inputs = report.cluster.gpu_kinds[kind], program.inputs[kind]
    first = "Decode" if program.is_serving else "Forward pass"
    phases: list[tuple[str, str, int, Phase]] = [(first, "c1", 9, program.phase)]
    if program.is_serving:
        phases.append(("Prefill", "c9", 7, "prefill"))
    peak, memory_rate = inputs.gpu.linear_peak_flops_per_s / TERA, gpu.memory_GBps * GB / TERA
    ridge = peak / memory_rate
    dots: list[Dots] = []
    tags: list[Tag] = []
    for title, colour, size_px, phase in phases:
        kernels = [kernel for layer in kernels_by_layer(inputs, phase).values() for kernel in layer if kernel.flops]
        dots.append(_kernel_dots(kernels, title, colour, size_px))
        tags += _new_tags(kernels, dots[-1], tags)
    all_x, all_y = 10 ** np.concatenate([each.x for each in dots]), 10 ** np.concatenate([each.y for each in dots])
    # The roof reaches well past the ridge and the kernels on both sides, which leaves room for its labels.
    ends = min(ridge / 12, all_x.min() / 1.5), max(ridge * 10, all_x.max() * 3)
    x, y = np.log10([ends[0], ridge, ends[1]]), np.log10([ends[0] * memory_rate, peak, peak])
    y_axis = log_axis("TFLOPS", [*10**y, *all_y, 1.6 * peak], 4)
    marks: list[Mark] = [
        Line("", "muted", x[[1, 1]], [y_axis.low, y[1]], is_dashed=True),
        Line(f"{gpu.name} at best", "text", x, y),
        *dots,
        Tag(f"{number_text(peak)} TFLOPS in {program.formats[kind].linear}", (x[1] + 3 * x[2]) / 4, y[1]),
        Tag(f"memory, {rate_text(memory_rate * TERA)}", x[:2].mean(), y[:2].mean()),
        Tag(f"ridge: {number_text(ridge)} FLOPs/byte", x[1], 0.92 * y_axis.low + 0.08 * y[1], "muted"),
    ]
    if (fp8_peak := inputs.gpu.fp8_peak_flops_per_s / TERA) > peak and all_y.max() > peak:  # some weights are in fp8
        upper_x, upper_y = np.log10([ridge, fp8_peak / memory_rate, ends[1]]), np.log10([peak, fp8_peak, fp8_peak])
        marks.insert(0, Line("", "text", upper_x, upper_y, is_dashed=True))
        marks.append(Tag(f"{number_text(fp8_peak)} TFLOPS in fp8", upper_x[1:].mean(), upper_y[1]))
        y_axis = log_axis("TFLOPS", [*10**y, *all_y, 1.6 * fp8_peak], 4)
    caption = "Left of the ridge, memory is the limit."
    return Chart(_TITLE, log_axis("FLOPs per byte", ends), y_axis, [*marks, *tags], caption)
