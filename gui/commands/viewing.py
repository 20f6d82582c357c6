"""Getting about, and looking things up."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtGui import QAction

from ...model import ShardscopeError
from ...model.formats.examples import example_titles
from ...model.hardware.machine import find_machine, machine_ids
from ...model.present.charts.chart_menu import CHART_TITLES
from ...model.present.inspection.places import PLACE_HINT, find_place
from ...model.present.inspection.sections import Explain, OtherJob, Row, Section, Selection
from ...model.workload.model_table import is_popular, model_ids, preset_shape
from ..render.key_names import with_native_keys
from ..state.preferences import SCALE_STEP, SCALES
from ..widgets.dialogs.base import ask_text, sections_page
from ..widgets.dialogs.choosers import Palette
from ..widgets.dialogs.working import WorkingDialog
from ..widgets.workspace import Workspace
from . import teaching

_FABRIC_SCALE = 0.3  # a leaf or a spine makes sense only with what hangs from it
_GESTURES = {
    "Drag a chip": "Move it to an idle GPU, or swap it with another chip",
    "Shift-drag a chip": "Share the GPU; so does a drop on its header or gauge",
    "Drag a title": "Carry all that a tray, box or rack holds",
    "Double-click": "Select a chip's group; from afar, zoom to a box or rack",
    "Ctrl-click": "Add to the selection. Two GPUs show their route",
    "Shift-drag a box": "Select the GPUs inside it",
    "Right-click": "Fail, slow, split or annotate a part",
    "Drag a callout": "Move it; a double-click edits its note",
    "Click a fold": "In the schematic, unfold it; a click on its title folds it again",
    "Wheel or pinch": "Zoom at the pointer",
    "Space-drag": "Pan; so do a drag on the background and two fingers on a trackpad",
    "Arrow keys": "Choose a GPU; with Shift, add it to the selection",
}


def _show(window: Workspace, selection: Selection) -> None:
    window.state.select(selection)
    window.canvas.setFocus()  # so that the arrow keys go on from there
    area = window.canvas.drawing.area_of(selection)
    if area and (window.canvas.drawing.is_far(window.canvas.view) or not window.canvas.is_fitted):
        is_fabric = any(element.kind not in ("part", "link") for element in selection.elements)
        window.canvas.go_to(area, max_scale=_FABRIC_SCALE if is_fabric else 1.0)


def reveal(window: Workspace, text: str) -> None:
    _show(window, find_place(window.document.report, text))


def go_to(window: Workspace) -> None:
    ask_text(window, "Go to", PLACE_HINT, lambda text: reveal(window, text))


def go_to_bottleneck(window: Workspace) -> None:
    try:
        reveal(window, "bottleneck")
    except ShardscopeError as error:
        window.document.refused.emit(str(error))


def follow(window: Workspace, target: Selection | Explain | OtherJob) -> None:
    if isinstance(target, OtherJob):
        window.document.select_job(target.number)
    elif isinstance(target, Explain):
        window.open_page(WorkingDialog(window, window.document, window.state, target))
    elif target.elements:
        _show(window, target)
    else:
        window.state.select(target)


def escape(window: Workspace) -> None:
    """Backs out of one thing at a time."""
    cancelled = [widget.cancel_gesture() for widget in (window.model_view, window.canvas, window.stages)]
    if any(cancelled):
        return
    window.canvas.clear_notice()
    if not (window.tidying.cancel() or window.player.stop() or window.state.selection or window.side.close_page()):
        window.presenter.leave()
    window.state.select(Selection())


def step_scale(window: Workspace, direction: int) -> None:
    """In equal steps from wherever presenter mode began, so that as many steps back lead to the same size."""
    scale, largest = window.state.scale + direction * SCALE_STEP, SCALES[-1] * (2 if window.presenter.is_on else 1)
    if SCALES[0] <= scale <= largest:
        window.state.set_scale(scale)
        window.share_out_width()
    else:
        window.document.noticed.emit(f"The interface is at its {'largest' if direction > 0 else 'smallest'}.")


def show_palette(window: Workspace) -> None:
    def titled(action: QAction) -> str:
        keys = with_native_keys(action.shortcut().toString())
        return re.sub("&(.)", r"\1", action.text()) + (f"   ({keys})" if keys else "")

    entries: dict[str, Callable[[], Any]] = {
        titled(action): action.trigger for action in window.commands.values() if action.isEnabled()
    }
    entries |= {
        f"System: {find_machine(name).title}": partial(window.setup.choose_system, name) for name in machine_ids()
    }
    entries |= {
        f"Model: {preset_shape(name).title}": partial(window.setup.choose_model, name)
        for name in model_ids()
        if is_popular(name)
    }
    entries |= {f"Lesson: {title}": act for title, act in teaching.lesson_entries(window).items()}
    entries |= {
        f"Example: {title}": partial(teaching.open_example, window, name) for name, title in example_titles().items()
    }
    entries |= {f"Chart: {title}": partial(window.charts.show_chart, name) for name, title in CHART_TITLES.items()}
    Palette(window, entries).open()


def show_shortcuts(window: Workspace) -> None:
    keys = [
        Row(with_native_keys(action.shortcut().toString()), action.text().replace("&", "").rstrip("…"))
        for action in window.commands.values()
        if action.shortcuts()
    ]
    gestures = [Row(with_native_keys(gesture), effect) for gesture, effect in _GESTURES.items()]
    sections = [Section("On the canvas", gestures), Section("Keys", keys)]
    window.open_page(sections_page(window, "Shortcuts", sections, window.state.theme))
