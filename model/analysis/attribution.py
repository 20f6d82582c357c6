"""How much of a step is the GPUs' own work, and how much the interconnect's."""

from ..engine.report import Report

_MILLION = 1e6


def time_shares(report: Report) -> dict[str, float]:
    """Of a step. The bubble is made of the stages' own times, and so is divided as those are."""
    assert report.time_s
    own_s = report.time_s["compute"] + report.time_s["optimizer"]
    share = own_s / (sum(report.time_s.values()) - report.time_s["bubble"])
    return {"gpu": share, "interconnect": 1 - share}


def seconds_per_million_tokens(report: Report) -> dict[str, float]:
    """A measure that holds across different batches."""
    assert report.tokens_per_s
    return {key: share * _MILLION / report.tokens_per_s for key, share in time_shares(report).items()}
