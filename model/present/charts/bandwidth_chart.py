"""The rate between each pair of GPUs."""

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.units import GB, number_text, rate_text
from ...engine.report import Report
from ...network.pairs import bandwidth_matrix
from .marks import Chart, Frames, Heat, Mark, empty_chart, rows_axis

_TITLE = "GPU-to-GPU bandwidth"
_MAX_NAMED_RATES = 5
_MIN_SPAN = 4  # rates closer together than this factor do not get the whole range of colour


def _neighbours(report: Report, devices: Ints) -> Ints:
    """Each GPU with the next one in each of its groups, as rows of two indices into `devices`."""
    place = np.full(report.cluster.devices, -1)
    place[devices] = np.arange(len(devices))
    groups = [
        place[pool.devices[pool.program.shards.mesh.groups(kind).members]]
        for pool in report.pools
        for kind in (pool.timing.traffic.routed if pool.timing else ())
    ]
    pairs = [np.stack([members, np.roll(members, -1, axis=1)], axis=2).reshape(-1, 2) for members in groups]
    pairs = np.concatenate([np.empty((0, 2), dtype=np.intp), *pairs])
    return np.unique(pairs[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])], axis=0)


def bandwidth_chart(report: Report) -> Chart:
    cluster = report.cluster
    devices, rates = bandwidth_matrix(cluster)
    if not rates.any():
        return empty_chart(_TITLE, "There is no pair of GPUs with a route between them.")
    low, high = rates[rates > 0].min(), rates.max()

    def shares_of(values: Floats) -> Floats:
        return 1 + np.log(np.where(values > 0, values, np.nan) / high) / np.log(max(high / low, _MIN_SPAN))

    def tip(row: int, column: int) -> str:
        ends = f"{cluster.device_name(devices[row])} → {cluster.device_name(devices[column])}"
        rate = rate_text(rates[row, column]) if rates[row, column] else "no route"
        return "" if row == column else f"{ends}: {rate}"

    def labels(row: int, column: int) -> list[str]:
        rate = rates[row, column]
        return [rate_text(rate), number_text(rate / GB), f"{rate / GB:.0f}"] if rate else ["no route", "none", "×"]

    distinct = np.unique(rates[rates > 0])
    if len({rate_text(rate) for rate in distinct}) > _MAX_NAMED_RATES:
        distinct = np.geomspace(low, high, _MAX_NAMED_RATES)
    levels = dict(zip(map(rate_text, distinct), shares_of(distinct).tolist(), strict=True))
    marks: list[Mark] = [Heat(shares_of(rates), list(levels.items())[::-1], tip, labels)]
    if len(pairs := _neighbours(report, devices)):
        marks.append(Frames("Neighbours in this job", pairs[:, 1], pairs[:, 0]))
    rows = rows_axis([str(gpu) for gpu in cluster.gpu_of[devices]], "from GPU")
    rows = rows._replace(ticks_between=lambda *_, ticks=rows.ticks: ticks)  # this lets it be zoomed
    sample = ", for a sample of the GPUs" if len(devices) < cluster.devices else ""
    caption = f"Usable GB/s each way, with nothing else on the links{sample}."
    return Chart(_TITLE, rows._replace(title="to GPU", low=rows.high, high=rows.low), rows, marks, caption, row_px=22)
