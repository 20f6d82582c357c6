"""Every picture and chart at the stated limits, each exported by the command line in a process of its own."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from cases import job_on
from shardscope.model import save
from shardscope.model.present.charts.chart_menu import CHART_TITLES
from shardscope.model.scenario.edits import dropped

TARGET_S, TARGET_GB = 15, 3
GIVE_UP_S, GIVE_UP_GB = 30, 4
_MAIN = "import sys; from shardscope.gui.cli.main import main; sys.exit(main(sys.argv[1:]))"
LIMITS = {
    "131,072 H100": lambda: job_on("dgx-h100", 16384, "llama3.1-405b", tp=8, pp=16, dp=1024),
    "131,040 GB300": lambda: job_on("gb300-nvl72", 1820, "deepseek-v3", kind="serving", dp=131040, ep=32),
    "4,096 stages": lambda: job_on("dgx-h100", 16384, "llama3.1-8b").changed(
        {"model": {"layers": 4096}, "job": {"tp": 8, "pp": 4096, "dp": 4}}
    ),
}
EXPORTS = {
    **{kind: ["-o", f"figure.{kind}"] for kind in ("svg", "png", "pdf", "drawio", "html", "gif")},
    **{f"detailed {kind}": ["--view", "detailed", "-o", f"figure.{kind}"] for kind in ("svg", "pdf", "drawio")},
    "the widest png": ["--width-mm", "1200", "-o", "figure.png"],
    "the widest detailed svg": ["--width-mm", "1200", "--view", "detailed", "-o", "figure.svg"],
    "svg with every GPU highlighted": ["--highlight", "0-131039", "-o", "figure.svg"],
    "gif of 2,048 GPUs": ["--area", "0-2047", "-o", "figure.gif"],
    "svg of every GPU's area": ["--area", "0-131039", "-o", "figure.svg"],
    "gif of a collective": ["--play", "all_reduce", "-o", "figure.gif"],
    **{f"{name} chart": ["--chart", name, "-o", "chart.svg"] for name in CHART_TITLES},
    "timeline chart for draw.io": ["--chart", "timeline", "-o", "chart.drawio"],
}
COMPARISONS = {
    "before and after": ["-o", "pair.pdf"],
    "before and after, detailed": ["--view", "detailed", "-o", "pair.svg"],
}
COMMANDS = {what: ["export", "case.shardscope", *flags] for what, flags in EXPORTS.items()} | {
    what: ["compare", "case.shardscope", "moved.shardscope", *flags] for what, flags in COMPARISONS.items()
}


def cost_of(arguments, folder):
    """The seconds, the peak gigabytes, and how it ended."""
    started, peak_gb = time.perf_counter(), 0.0
    process = psutil.Popen(
        [sys.executable, "-c", _MAIN, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak_gb = max(peak_gb, process.memory_info().rss / 1e9)
        if time.perf_counter() - started > GIVE_UP_S or peak_gb > GIVE_UP_GB:
            process.kill()
        time.sleep(0.02)
    return time.perf_counter() - started, peak_gb, {0: "", 2: ", refused"}.get(process.returncode, ", FAILED")


def limits():
    with tempfile.TemporaryDirectory() as folder:
        for case, build in LIMITS.items():
            save(scenario := build(), Path(folder) / "case.shardscope")
            save(dropped(scenario, np.arange(1024), np.arange(1024) + 100_000), Path(folder) / "moved.shardscope")
            peaks_gb = []
            for what, arguments in COMMANDS.items():
                time_s, peak_gb, ending = cost_of(arguments, folder)
                peaks_gb.append(peak_gb)
                yield f"{case}: {what}{ending}", time_s, "s", TARGET_S
            yield f"{case}: the most memory", max(peaks_gb), "GB", TARGET_GB
