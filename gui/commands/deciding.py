"""Tidy, the baseline and the studies."""

from collections.abc import Callable
from typing import Any

from ...model import tidy
from ...model.analysis.tidy import Tidied
from ..widgets.canvas.flight import Flight
from ..widgets.dialogs.studies import StudyDialog
from ..widgets.workspace import Workspace


def start_tidying(window: Workspace) -> None:
    scenario = window.document.scenario
    window.tidying.start(lambda progress: tidy(scenario, progress=progress))


def show_tidying(window: Workspace, share: float) -> None:
    window.canvas.show_notice(f"Tidying: {share:.0%}. Escape cancels.")


def finish_tidying(window: Workspace, tidied: Tidied) -> None:
    before = window.document.report.placement
    window.document.commit("Tidy", tidied.scenario)
    window.document.noticed.emit(tidied.summary)
    if tidied.moved:
        Flight(window.canvas, before)


def toggle_baseline(window: Workspace) -> None:
    document = window.document
    document.set_baseline(None if document.baseline else document.report)
    if document.baseline:
        document.noticed.emit("The baseline is pinned: every figure now shows its change from here.")


def open_study(title: str, study: Callable[..., Any]) -> Callable[[Workspace], None]:
    return lambda window: window.open_page(StudyDialog(window, window.document, window.state, title, study))
