"""The KV cache on its way from the prefill pool to the decode pool, over the real links."""

from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Ints
from ..network.flows import route
from ..network.relays import Relays
from .timing import Timing


def _dealt(count: int, places: int) -> Ints:
    """The place of each of `count` things that are spread evenly over so many places."""
    return np.arange(count) * places // count


def _groups(timing: Timing) -> Ints:
    """[live group, stage, tensor slice]: devices."""
    return timing.placement[timing.program.shards.mesh.dense[:, timing.is_live, 0].swapaxes(0, 1)]


class Handover:
    """Each group is paired with those at the same place in the other pool, which spreads the requests evenly.

    Every decode rank needs its own part of the cache, and gets it from the ranks that hold the same layers and heads.
    """

    def __init__(self, prefill: Timing, decode: Timing) -> None:
        self._cluster, self._s_per_byte = decode.traffic.cluster, decode.traffic.s_per_byte
        senders, receivers = _groups(prefill), _groups(decode)
        # There is a send for each group, stage and tensor slice of whichever pool has more of them.
        shape = np.maximum(senders.shape, receivers.shape).tolist()
        self._pairs, send_stages, send_slices = shape
        sources, targets = (np.ix_(*map(_dealt, shape, side.shape)) for side in (senders, receivers))
        self.sends = np.stack([senders[sources].ravel(), receivers[targets].ravel()], axis=1)

        _, stages, slices = receivers.shape
        _, target_stage, _ = targets
        part_bytes = decode.program.prompt_cache_bytes[target_stage] * stages * slices / (send_stages * send_slices)
        self._send_bytes = np.broadcast_to(part_bytes, shape).ravel()
        self._flows = route(self._cluster, "send", self.sends, Relays(self._cluster, self.sends.ravel()))
        self._entry_bytes = self._flows.share * self._send_bytes.repeat(self._flows.sizes)
        self.rank_bytes = float(decode.program.prompt_cache_bytes.max())  # that the fullest decode rank receives
        self.request_bytes = float(self._send_bytes.sum()) / self._pairs
        self.channel_bytes = np.bincount(self._flows.channel, self._entry_bytes, len(self._s_per_byte)) / self._pairs
        busy_s = self.channel_bytes * self._s_per_byte
        self.busiest_channel = int(busy_s.argmax())
        self.busiest_s = float(busy_s.max())  # that a request takes of that channel, on average
        self.has_no_route = self._flows.has_no_route.any() or not self._cluster.bytes_per_s[self._flows.channel].all()

    @cached_property
    def _slowest(self) -> tuple[float, Ints]:
        """The time of the request that takes longest when it is alone on the links, and the channels that decide it."""
        channels = len(self._s_per_byte)
        pair = np.arange(self._pairs).repeat(self._flows.sizes.reshape(self._pairs, -1).sum(axis=1))
        slots, which = np.unique(pair * channels + self._flows.channel, return_inverse=True)
        times_s: Floats = np.bincount(which, self._entry_bytes) * self._s_per_byte[slots % channels]
        if not len(slots):
            return 0.0, slots
        pair_of_slot, channel_of_slot = np.divmod(slots, channels)
        is_busiest = (times_s >= times_s.max() * (1 - 1e-6)) & (pair_of_slot == pair_of_slot[times_s.argmax()])
        return float(times_s.max()), channel_of_slot[is_busiest]

    @property
    def transfer_s(self) -> float:
        return self._slowest[0]

    @property
    def slowest_channels(self) -> Ints:
        return self._slowest[1]
