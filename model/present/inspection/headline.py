"""The few figures that head the window, a figure or a report, and how they change."""

from typing import NamedTuple

from ...core.units import GB, GIB, gib_text, number_text, rate_text, seconds_text, share_text
from ...engine.report import Report

_MIN_NOTED_CHANGE = 5e-4
_MIN_FACTOR = 10  # a growth of this much is written as a factor, not as a percentage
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
        """A heading for a table. The label differs in that it follows the value, as in "1.2 s per step"."""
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

    @property
    def is_noted(self) -> bool:
        return self.mood != "muted"


def used_text(used_bytes: float, capacity_bytes: float) -> str:
    """61.2 of 79.6 GiB"""
    return f"{used_bytes / GIB:,.1f} of {gib_text(capacity_bytes)}"


def sign_of(change: float) -> str:
    return "+" if change > 0 else "−"


def traffic_name(cause: str) -> str:
    return cause.upper() if len(cause) == 2 else cause.capitalize()


def bandwidth_figures(report: Report) -> list[Figure]:
    """One for each kind of traffic. The first is the one for which the step waits longest."""
    rates, time_s = report.bandwidth or {}, report.time_s or {}
    figures = []
    for cause in sorted(rates, key=lambda cause: -time_s.get(cause, 0)):
        rate_GBps, label = rates[cause]["busbw_GBps"], f"{traffic_name(cause)} bandwidth"
        figures.append(Figure(f"bandwidth.{cause}", label, rate_GBps, rate_text(rate_GBps * GB), more_is_better=True))
    return figures


def _memory_figures(report: Report) -> list[Figure]:
    if not (memory := report.memory):
        return []
    text = used_text(memory["total_bytes"], memory["capacity_bytes"])
    mood = {"tight": "warning", "does not fit": "danger"}.get(memory["verdict"], "")
    return [Figure("memory", f"fullest GPU: {memory['verdict']}", memory["total_bytes"], text, False, mood)]


def _time_figure(key: str, label: str, time_s: float, mood: str = "") -> Figure:
    return Figure(key, label, time_s, seconds_text(time_s), more_is_better=False, mood=mood)


def _rate_figure(label: str, tokens_per_s: float) -> Figure:
    return Figure("tokens_per_s", label, tokens_per_s, number_text(tokens_per_s), more_is_better=True)


def _band_text(share: float | None) -> str:
    """The error band, to follow the label of the time that it applies to."""
    if not share:
        return " (unvalidated)"
    return f" ±{share:.0%}" if share < 1 else f", within {1 + share:.1f}×"


def key_figures(report: Report) -> list[Figure]:
    """The time for a step or a token comes first, then the bandwidth and the memory, and then the rest."""
    if not (report.step_time_s and report.tokens_per_s and report.mfu and report.error_band):
        return _memory_figures(report)
    band = _band_text(report.error_band.share)
    per_gpu = _rate_figure("tokens/s per GPU", report.tokens_per_s / len(report.gpus_in_use))
    if not (report.tpot_s and report.ttft_s and report.ttft_p50_s):
        pace = _time_figure("step_time_s", f"per step{band}", report.step_time_s)
        rest = [per_gpu, Figure("mfu", "MFU", report.mfu, share_text(report.mfu), more_is_better=True)]
    else:
        pace = _time_figure("tpot_s", f"per token{band}", report.tpot_s)
        if report.scenario.job.has_load:
            mood = "danger" if report.overloaded else ""
            rest = [_time_figure("ttft_p50_s", "to first token, median", report.ttft_p50_s, mood), per_gpu]
        else:
            rest = [
                _time_figure("ttft_s", "to first token", report.ttft_s),
                _rate_figure("tokens/s", report.tokens_per_s),
                Figure("max_batch", "largest batch", report.max_batch or 0, f"{report.max_batch:,}", True),
            ]
    return [pace, *bandwidth_figures(report)[:1], *_memory_figures(report), *rest]


def relative_change(value: float, before: float, more_is_better: bool = False) -> Change:
    """A sign always tells which way the figure beside it has gone, and the mood whether that is good."""
    growth = value / before - 1 if before else float(value > 0)
    if abs(growth) < _MIN_NOTED_CHANGE:
        return Change("no change", "muted")
    factor = 1 + growth
    text = f"×{number_text(factor)}" if factor >= _MIN_FACTOR else sign_of(growth) + share_text(abs(growth))
    return Change(text, "good" if (growth > 0) == more_is_better else "danger")


def change_of(figure: Figure, before: Figure) -> Change:
    """Memory changes by so many GiB, and every other figure by a share."""
    change = relative_change(figure.value, before.value, figure.more_is_better)
    if figure.key == "memory" and change.is_noted:
        growth_bytes = figure.value - before.value
        return change._replace(text=sign_of(growth_bytes) + gib_text(abs(growth_bytes)))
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
