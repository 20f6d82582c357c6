"""Playing a step or a collective on the canvas."""

from ...model.network.algorithms import Algorithm, Operation
from ...model.present.inspection.facts import selected_devices
from ...model.present.playback.collective import Way, play_collective
from ...model.present.playback.playback import Playback
from ...model.present.playback.step import play_step
from ..widgets.workspace import Workspace


def play_the_step(window: Workspace) -> None:
    window.charts.show_chart("timeline")
    window.player.play(lambda _: play_step(window.canvas.scene.diagram, window.document.report))


def play(window: Workspace, operation: Operation | None, algorithm: Algorithm | None, runs: bool = True) -> None:
    chosen = selected_devices(window.document.report, window.state.selection)

    def make(way: Way) -> Playback:
        return play_collective(window.canvas.scene.diagram, window.document.report, way, operation, chosen)

    window.player.play(make, algorithm, runs)


def play_a_collective(window: Workspace) -> None:
    """The job's own, unless the Collective chart is on show, under which another is chosen."""
    if window.state.collective and window.charts.isVisible():
        play(window, *window.state.collective)
    else:
        play(window, operation=None, algorithm=None)
