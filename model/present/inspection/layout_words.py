"""A job's settings in a few words, for someone who does not know the names of the parallelisms."""

from ...core.phrases import applying
from ...cost.optimizer import OPTIMIZERS
from ...engine.report import Report
from ...workload.shards import Shards


def _replicas_clause(shards: Shards) -> str:
    """They are whole copies of the model only if they do not share out its experts or its weights."""
    if shards.layout.ep > 1:
        return "{:,} replicas share the work"
    if shards.layout.sharding == 3 and not shards.job.is_serving:
        return "{:,} replicas share the work and the weights"
    return "{:,} copies of the model share the work"


def layout_sentence(report: Report) -> str:
    if report.shards is None:
        return ""
    layout = report.shards.layout
    cuts = [
        (layout.tp, "each layer is cut into {:,} slices"),
        (layout.pp, "the layers are dealt into {:,} stages"),
        (layout.cp, "each sequence is cut into {:,} parts"),
        (layout.dp, _replicas_clause(report.shards)),
        (layout.ep, "the experts are spread over {:,} GPUs"),
    ]
    *first, last = [words.format(degree) for degree, words in cuts if degree > 1] or ["one GPU holds the whole model"]
    sentence = f"{', '.join(first)}, and {last}" if first else last
    if report.shards.prefill:
        return f"In the decode pool, {sentence}."
    return f"{sentence[0].upper()}{sentence[1:]}."


def batch_words(report: Report) -> str:
    if report.shards is None or report.shards.job.is_serving:
        return ""
    return f"{report.shards.layout.global_batch:,} × {report.shards.layout.seq_len:,} tokens"


def memory_words(report: Report) -> str:
    """The precision, and whatever saves memory beyond the defaults."""
    if report.shards is None or report.program is None:
        return ""
    job = report.shards.job
    if job.is_serving:
        return report.program.formats[0].weights
    savings = {
        "LoRA": job.finetune == "lora",
        "QLoRA": job.finetune == "qlora",
        f"ZeRO-{job.zero}": job.zero > 1,
        "recompute": job.recompute != "none",
        OPTIMIZERS[job.optimizer].title: job.optimizer != "adam",
        "offload": job.offload,
    }
    return ", ".join([report.program.formats[0].weights, *applying(savings)])
