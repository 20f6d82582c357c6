"""What faults cost a job, and where their traffic went."""

from collections.abc import Iterable

from ...core.units import seconds_text, share_text
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES
from ...network.channels import describe_channel
from ...network.parts import Element
from ...scenario.edits import with_health
from .sections import Explain, Row, Section, Selection

_MIN_SHARE = 0.0005  # of the step, or of the throughput


def _hardest_hit_rows(report: Report, repaired: Report, min_s: float) -> list[Row]:
    """The link whose busy time grows most, if it grows by at least `min_s`."""
    now_s, before_s = (each.link_loads.step_bytes(each.number) * each.cluster.s_per_byte for each in (report, repaired))
    channel = int((now_s - before_s).argmax())
    if now_s[channel] - before_s[channel] >= min_s:
        link = describe_channel(report.cluster, channel)
        busy = f"{link.place}: busy for {seconds_text(now_s[channel])}, up from {seconds_text(before_s[channel])}"
        return [Row("Hit hardest", busy, Selection(elements=(link.element,)))]
    return []


def fault_sections(report: Report, elements: Iterable[Element]) -> list[Section]:
    """The job as it is, against the same job with these parts repaired. Nothing if none of them is faulty."""
    faulty = [element for element in elements if element in report.cluster.health.of_element]
    if not (faulty and report.time_s and report.step_time_s):
        return []
    repaired, title = evaluate(with_health(report.scenario, faulty, 1)), "Cost of the faults"
    if not (repaired.time_s and repaired.step_time_s):
        return []
    lost_s, min_s = report.step_time_s - repaired.step_time_s, _MIN_SHARE * repaired.step_time_s
    rows = []
    lost_share = 1 - (report.tokens_per_s or 0) / (repaired.tokens_per_s or 1)
    if report.tpot_s and lost_share >= _MIN_SHARE:  # a replica may be slow or down while the others carry on
        rows.append(Row("Throughput", f"−{share_text(lost_share)}"))
    if lost_s < min_s:
        return [Section(title, rows, "" if rows else "None: the step is no slower.")]
    rows.append(Row("Step", f"+{seconds_text(lost_s)}, {share_text(lost_s / repaired.step_time_s)}"))
    added_s = {cause: time_s - repaired.time_s[cause] for cause, time_s in report.time_s.items()}
    for cause in sorted(added_s, key=added_s.__getitem__, reverse=True):
        if added_s[cause] >= min_s:
            rows.append(Row(CAUSE_TITLES[cause], f"+{seconds_text(added_s[cause])}", Explain(f"time_s.{cause}")))
    rows += _hardest_hit_rows(report, repaired, min_s)
    remark = "Another stage now sets the pace, and had time to spare: the step grows by less than its parts."
    return [Section(title, rows, remark if min(added_s.values()) <= -min_s else "")]


def fault_notice(report: Report, elements: Iterable[Element]) -> str:
    """The gist of `fault_sections`; empty where the job does not run."""
    for section in fault_sections(report, elements):
        told = [f"{row.label}: {row.value}." for row in section.rows if not isinstance(row.leads_to, Explain)]
        return " ".join(told) or "The step is no slower."
    return ""
