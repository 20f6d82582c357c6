"""A job's time, bandwidth and memory, part by part, and how each part differs from an earlier report."""

import math
from collections.abc import Callable
from typing import Any

from ...core.units import gib_text, number_text, plural, seconds_text, share_text
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES, PART_TITLES
from .headline import bandwidth_figures, change_of, sign_of, used_text
from .places import find_place
from .sections import Explain, Row, Section, Selection

_MIN_NOTED_SHARE = 5e-4  # of the whole
_LATENCY_TITLES = {
    "ttft_p50_s": "First token, 50th",
    "ttft_p99_s": "First token, 99th",
    "tpot_s": "Token, mean",
    "tpot_p99_s": "Token, 99th",
}


def _difference(value: float, earlier: float, whole: float, text_of: Callable[[float], str]) -> str:
    """Empty if it is too small to matter."""
    change = value - earlier
    return f" ({sign_of(change)}{text_of(abs(change))})" if abs(change) > _MIN_NOTED_SHARE * whole else ""


def time_section(report: Report, before: Report | None = None) -> Section | None:
    if not (report.time_s and report.step_time_s and report.error_band):
        return None
    step_s, earlier_s = report.step_time_s, (before and before.time_s) or report.time_s
    rows = []
    for cause, time_s in report.time_s.items():
        if time_s:
            aside = _difference(time_s, earlier_s[cause], step_s, seconds_text) or f" ({share_text(time_s / step_s)})"
            rows.append(Row(CAUSE_TITLES[cause], seconds_text(time_s) + aside, Explain(f"time_s.{cause}")))
    title = f"{'Decode step' if report.tpot_s else 'Step time'}: {seconds_text(step_s)}"
    return Section(title, rows, report.error_band.text)


def service_section(report: Report, before: Report | None = None) -> Section | None:
    """Nothing for a fixed batch in one pool, of which the key figures say all."""
    run = report.deployment
    if not (run and (run.prefill or report.scenario.job.has_load)):
        return None
    rows = []
    if report.scenario.job.has_load:
        for key, title in _LATENCY_TITLES.items():
            time_s, earlier_s = getattr(report, key), before and getattr(before, key)
            text = seconds_text(time_s) + _difference(time_s, earlier_s or time_s, time_s, seconds_text)
            rows.append(Row(title, text, Explain(key)))
    rows.append(Row("Tokens/s", number_text(run.tokens_per_s), Explain("tokens_per_s")))
    rows.append(Row("Batch of a group", f"{number_text(float(run.service.batch))} of {run.limit:,.0f}"))
    if run.prefill:
        for pool in reversed(report.pools):
            role: Any = pool.program.layout.role
            ranks = Selection(tuple(range(pool.first_rank, pool.first_rank + len(pool.devices))))
            most = f"{number_text(run.capacities_per_s[role])} requests/s"
            rows.append(Row(f"{role.capitalize()}, {plural(len(pool.devices), 'GPU')}", most, ranks))
    return Section(f"Served: {number_text(run.requests_per_s)} requests a second", rows)


def bandwidth_section(report: Report, before: Report | None = None) -> Section | None:
    """Each row leads to the link that limits that traffic."""
    earlier = {figure.key: figure for figure in bandwidth_figures(before)} if before else {}
    figures, rows = {figure.cause: figure for figure in bandwidth_figures(report)}, []
    for cause, limit in (report.bandwidth or {}).items():
        figure = figures[cause]
        change = change_of(figure, earlier.get(figure.key, figure))
        value = f"{figure.text} ({change.text})" if change.is_noted else figure.text
        rows.append(Row(CAUSE_TITLES[cause], value, find_place(report, limit["where"])))
    return Section("Bus bandwidth, slowest group", rows) if rows else None


def device_memory(report: Report, device: int, title: str, before: Report | None = None) -> Section:
    """With `before`, each part says how it differs from that on the fullest GPU of `before`."""
    parts, capacity_bytes = report.memory_use.of_device(device), report.cluster.memory_bytes[device]
    earlier, used_bytes = (before and before.memory) or parts, report.memory_use.device_bytes[device]
    rows = [
        Row(
            PART_TITLES[part],
            gib_text(size) + _difference(size, earlier[part], capacity_bytes, gib_text),
            Explain(f"memory.{part}", device),
        )
        for part, size in parts.items()
        if size
    ]
    usable_bytes = report.memory_use.usable_bytes[device]
    rows.append(Row("Free" if used_bytes <= usable_bytes else "Over by", gib_text(abs(usable_bytes - used_bytes))))
    if usable_bytes < capacity_bytes:
        rows.append(Row("Outside the engine's share", gib_text(capacity_bytes - usable_bytes)))
    return Section(f"{title}: {used_text(used_bytes, capacity_bytes)}", rows)


def memory_section(report: Report, before: Report | None = None) -> Section | None:
    return device_memory(report, report.memory_use.fullest_device, "Fullest GPU", before) if report.memory else None


def host_section(report: Report, before: Report | None = None) -> Section | None:
    """Nothing unless something is offloaded."""
    if not (report.memory and (host := report.memory_use.fullest_host)):
        return None
    wiring, own_bytes = report.cluster.wiring, report.memory["host_bytes"]
    earlier_bytes = before.memory["host_bytes"] if before and before.memory else own_bytes
    rows = [Row("From that GPU", gib_text(own_bytes) + _difference(own_bytes, earlier_bytes, own_bytes, gib_text))]
    place = f" in {wiring.machine.unit_noun} {host.unit}" if wiring.units > 1 else ""
    if math.isinf(host.capacity_bytes):
        return Section(f"Host memory{place}: {gib_text(host.used_bytes)}", rows)
    rows.append(Row("Over by" if host.overflows else "Free", gib_text(abs(host.capacity_bytes - host.used_bytes))))
    return Section(f"Host{place}: {used_text(host.used_bytes, host.capacity_bytes)}", rows)


def step_sections(report: Report, before: Report | None = None) -> list[Section]:
    sections = (
        section_of(report, before)
        for section_of in (service_section, time_section, bandwidth_section, memory_section, host_section)
    )
    return [section for section in sections if section]
