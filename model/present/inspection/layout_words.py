"""A job's layout, told to someone who does not know the names of the parallelisms."""

from ...engine.report import Report


def layout_sentence(report: Report) -> str:
    if report.shards is None:
        return ""
    layout = report.shards.layout
    cuts = [
        (layout.tp, "each layer is cut into {:,} slices"),
        (layout.pp, "the layers are dealt into {:,} stages"),
        (layout.cp, "each sequence is cut into {:,} parts"),
        (layout.ep, "the experts are spread over {:,} GPUs"),
        (layout.dp, "{:,} copies of the model share the work"),
    ]
    clauses = [words.format(degree) for degree, words in cuts if degree > 1] or ["one GPU holds the whole model"]
    sentence = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    if report.shards.prefill:
        return f"In the decode pool, {sentence}."
    return f"{sentence[0].upper()}{sentence[1:]}."
