"""Draws every packaged system into docs/gallery/, and writes the page that shows them."""

# pyright: reportMissingImports=false
# An editable install finds the package through an import hook, which pyright cannot follow.

import io
import os
import tempfile

from environments import ROOT
from PIL import Image
from shardscope.gui.cli.qt_guard import require_qt
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.model import Scenario, evaluate, plan
from shardscope.model.formats.embedded import png_with_scenario
from shardscope.model.formats.scenario_file import scenario_text
from shardscope.model.hardware.machine import find_machine, machine_ids

_COUNTS = {"dgx-spark": 2, "superpod-a100": 2, "superpod-h100": 4, "superpod-gb300": 16}
_MODELS_BY_MEMORY_GIB = ((30_000, "llama3.1-405b"), (3000, "llama3.1-70b"), (500, "llama3.1-8b"), (0, "gpt2-xl"))
_SCALE = 1.5
_MAX_COLOURS = 256
_INTRODUCTION = """# Gallery

Every packaged system, with a job that fits it, as `shardscope export` draws it for a page 170 mm wide.
`python3 packaging/bootstrap.py gallery` writes this page. Each picture carries its scenario: open it in Shardscope to
go on from there.
"""


def scenario_on(system: str) -> Scenario:
    bare = Scenario.from_dict({"system": {"preset": system, "count": _COUNTS.get(system, 1)}})
    cluster = evaluate(bare).cluster
    model = next(name for least, name in _MODELS_BY_MEMORY_GIB if cluster.memory_bytes.sum() / 2**30 >= least)
    tp, pp = (8, 8 if model.endswith("405b") else 3) if cluster.devices > 16 else (1, min(cluster.devices, 2))
    job = {"tp": 4 if model.endswith("8b") else tp, "pp": pp}
    replicas = cluster.devices // (job["tp"] * pp)
    job |= {"dp": replicas, "global_batch": 32 * replicas}
    pins = ["tp", "pp", "dp", "cp", "vpp", "gpus_per_unit"]
    return plan(bare.changed({"model": {"preset": model}, "job": job}), pin=pins).best[0]


def small_png(scenario: Scenario) -> bytes:
    """With a palette, which takes a third of the bytes."""
    image = Image.open(io.BytesIO(figure_bytes(evaluate(scenario), FigureOptions(scale=_SCALE), "png")))
    reduced = image.convert("RGB").quantize(_MAX_COLOURS, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    reduced.save(output := io.BytesIO(), "PNG", optimize=True, dpi=image.info["dpi"])
    return png_with_scenario(output.getvalue(), scenario_text(scenario))


def draw_gallery() -> None:
    require_qt(for_window=False)
    folder, page = ROOT / "docs" / "gallery", _INTRODUCTION
    folder.mkdir(exist_ok=True)
    for system in machine_ids():
        (folder / f"{system}.png").write_bytes(small_png(scenario_on(system)))
        title = find_machine(system).title
        page += f"\n## {title}: `{system}`\n\n![{title}](gallery/{system}.png)\n"
    folder.with_suffix(".md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SHARDSCOPE_DATA"]:  # without the user's own systems
        draw_gallery()
