"""What logs and benchmarks of a real run show. These records hold no verdict."""

from typing import Literal, NamedTuple

Transport = Literal["NET", "P2P", "SHM"]


class LoggedRank(NamedTuple):
    rank: int
    host: str
    device: int  # CUDA's number on that host


class Connection(NamedTuple):
    """From one rank to another, on one channel or several."""

    source: int
    target: int
    transport: Transport  # P2P is NVLink or PCIe; SHM goes through host memory
    network: str = ""  # these three are of NET alone
    nic: int | None = None  # its place in the NICs of the host that logged it
    gpudirect: bool | None = None  # False if either end stages through host memory


class NcclLog(NamedTuple):
    """The largest communicator of a log. Pastes are partial, so each list holds only what was seen."""

    ranks: int | None
    nodes: int
    network: str | None  # as printed: IB, IBext, Socket or another plug-in
    nics: dict[str, tuple[str, ...]]  # by host, on that network
    places: tuple[LoggedRank, ...]
    channels: int | None
    rings: tuple[tuple[int, ...], ...]  # the distinct ones; NCCL may cut a long one short
    connections: tuple[Connection, ...]
    gpudirect: bool | None  # False if any connection over the network lacks it; None if the log does not show

    @property
    def uses_sockets(self) -> bool:
        """Whether data crosses between hosts by TCP."""
        over_network = {each.network for each in self.connections if each.transport == "NET"}
        return "Socket" in over_network or (self.network == "Socket" and self.nodes > 1 and not over_network)


class PairRates(NamedTuple):
    """Copies between the GPUs of one host. A copy is faster than NCCL's bus bandwidth."""

    gpus: int
    gpu_name: str | None
    GBps: dict[tuple[int, int], float]  # one way, by source and target; without the diagonal and rows that were cut
    peer_access: dict[tuple[int, int], bool]  # empty if the paste does not say
    peer_access_enabled: bool = True  # False where only the matrix with P2P disabled was pasted


class StepTimes(NamedTuple):
    step_time_s: float  # the median, without the warm-up
    intervals_s: tuple[float, ...]  # the mean step of each logging interval
    max_reserved_mib: float | None


Evidence = NcclLog | PairRates | StepTimes
