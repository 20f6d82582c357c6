"""A workstation: a few cards on the PCIe lanes of one CPU, with no NVLink and no network."""

from msgspec.structs import replace

from .builder import run, usual_host
from .gpu import find_gpu
from .machine import Machine, Parts, Wiring, find_machine

WORKSTATION = "workstation"
MAX_CARDS = 8


def workstation(gpu: str = "", cards: int | None = None) -> Machine:
    """What is left out stays as the preset has it."""
    stock = find_machine(WORKSTATION)
    card, cards = find_gpu(gpu) if gpu else stock.gpu_spec, cards or stock.parts.gpu
    slots = Wiring(run("gpu", 0, cards), "cpu0", generation=usual_host(card)[0])
    return replace(stock, gpu=gpu or stock.gpu, parts=Parts(cards, cpu=1), host_links=(slots,))
