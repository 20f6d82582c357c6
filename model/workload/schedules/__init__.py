"""The pipeline schedules, by the names that a job gives them."""

from ..job import ScheduleName
from .dualpipe import DualPipe
from .gpipe import GPipe
from .one_f_one_b import OneFOneB
from .schedule import Schedule
from .zero_bubble import ZeroBubble1P, ZeroBubble2P, ZeroBubbleV

SCHEDULES: dict[ScheduleName, Schedule] = {
    "1f1b": OneFOneB(),
    "gpipe": GPipe(),
    "zb-1p": ZeroBubble1P(),
    "zb-2p": ZeroBubble2P(),
    "zb-v": ZeroBubbleV(),
    "dualpipe": DualPipe(),
}
