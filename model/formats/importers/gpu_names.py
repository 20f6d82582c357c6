"""Which GPU of the catalog a file means."""

import re

from ...core.catalog import unreadable
from ...hardware.gpu import every_gpu_id, find_gpu, gpu_ids
from .reading import Question

# Tried in order on a GPU's name in lower case, without its punctuation.
_NAMED_GPUS = {
    "gb300": "gb300", "gb200": "gb200", "gh200.*144": "gh200-144gb", "gh200": "gh200", "b300": "b300", "b200": "b200",
    "h200(?!nvl)": "h200", "h100nvl": "h100-nvl", "h100pcie": "h100-pcie", "h100": "h100",
    "a100pcie40": "a100-pcie-40gb", "a100(80gb)?pcie": "a100-pcie", "a100sxm4?40": "a100-40gb", "a100sxm4?80": "a100",
    "v100sxm3": "v100-sxm3", "v100sxm216": "v100-16gb", "v100sxm232": "v100", "p100sxm": "p100", "p40$": "p40",
    "l40s": "l40s", "4090$": "rtx-4090", "3090$": "rtx-3090", "a6000": "rtx-a6000", "mi300x": "mi300x", "gb10$": "gb10",
    "h800(?!pcie|nvl)": "h800", "h20$": "h20", "5090$": "rtx-5090", "mi325x": "mi325x", "mi355x": "mi355x",
    "pro6000blackwellserver": "rtx-pro-6000", "pro6000blackwellworkstation": "rtx-pro-6000-workstation",
}  # fmt: skip


def gpu_named(name: str) -> str | None:
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return next((gpu for pattern, gpu in _NAMED_GPUS.items() if re.search(pattern, letters)), None)


def gpu_question(default: str | None, guess: str | None = None) -> Question:
    choices = tuple((gpu, find_gpu(gpu).name) for gpu in gpu_ids())
    return Question("gpu", "GPU model", default, choices, guess, tuple(unreadable(every_gpu_id(), find_gpu).items()))
