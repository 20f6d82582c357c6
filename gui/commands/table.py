"""Every command in one table: the menus, the shortcuts and the buttons are made from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...model import across_generations, lock_in, scaling
from ...model.analysis.adapt import filling_the_system, rescued
from ...model.analysis.new_job import with_new_job
from ...model.present.inspection.glossary import glossary
from ...model.present.inspection.sections import Explain
from ...model.present.inspection.spec_sheet import spec_sheet
from ...model.present.lessons.library import lesson_source
from ...model.scenario.edits import with_default_placement, without_job
from ..render.theme import DARK, LIGHT
from ..state.preferences import recent_files
from ..widgets.dialogs.base import sections_page
from ..widgets.dialogs.budget import BudgetDialog
from ..widgets.dialogs.builder import BuilderDialog
from ..widgets.dialogs.choosers import Gallery
from ..widgets.dialogs.compare import CompareDialog
from ..widgets.dialogs.manual import show_manual
from ..widgets.dialogs.planner import PlannerDialog, SizeDialog
from ..widgets.dialogs.shape import ShapeDialog
from ..widgets.dialogs.take_away import TakeAwayDialog
from ..widgets.dialogs.validation import ValidationDialog
from ..widgets.workspace import Workspace
from . import deciding, editing, exporting, opening, playing, saving, teaching, viewing

OfWindow = Callable[[Workspace], Any]


class Command(NamedTuple):
    name: str
    text: str  # in its menu
    run: OfWindow
    keys: str = ""  # alternatives are separated by "; "
    is_enabled: OfWindow | None = None
    is_checked: OfWindow | None = None
    button_text: str = ""  # where a button has room for less


class Listing(NamedTuple):
    """A submenu that is filled each time it opens."""

    text: str
    entries: Callable[[Workspace], dict[str, Callable[[], Any]]]


def _can_undo(window: Workspace) -> bool:
    return window.document.history.canUndo() or window.document.typing is not None


def _has_model(window: Workspace) -> bool:
    return window.document.scenario.model is not None


def _has_several_jobs(window: Workspace) -> bool:
    return bool(window.document.scenario.jobs)


def _has_shards(window: Workspace) -> bool:
    return len(window.document.report.placement) > 0


def _has_selection(window: Workspace) -> bool:
    return bool(window.state.selection)


def _has_faults(window: Workspace) -> bool:
    return bool(window.document.report.cluster.health.of_element)


def _has_pages(window: Workspace) -> bool:
    return bool(window.lesson.attempt or window.player.playback)


def _can_go_back(window: Workspace) -> bool:
    return bool(window.player.playback or (window.lesson.attempt and window.lesson.attempt.place))


def _layer(name: str, text: str) -> Command:
    def is_on(window: Workspace) -> bool:
        return getattr(window.state.look, name)

    return Command(f"layer_{name}", text, lambda w: w.state.set_look(**{name: not is_on(w)}), is_checked=is_on)


def _panel(name: str, text: str, keys: str) -> Command:
    return Command(
        f"show_{name}",
        text,
        lambda w: w.toggle_panel(getattr(w, name)),
        keys,
        is_checked=lambda w: not getattr(w, name).isHidden(),
    )


# None is a separator.
MENUS: dict[str, list[Command | Listing | None]] = {
    "&File": [
        Command("open", "&Open…", opening.open_file, "Ctrl+O"),
        Listing("Open recen&t", lambda w: {str(path): partial(opening.open_path, w, path) for path in recent_files()}),
        Command("paste", "Open from the clip&board", opening.paste, "Ctrl+V"),
        Command("detect", "&Detect this machine", opening.detect),
        Command("build", "Build &your own system…", lambda w: BuilderDialog(w, w.document, w.state.theme).open()),
        Command("data_folder", "Show &my catalog folder", opening.open_data_folder),
        None,
        Command("save", "&Save", saving.save_scenario, "Ctrl+S"),
        Command("save_as", "Save &as…", saving.save_as, "Ctrl+Shift+S"),
        None,
        Command("export", "&Export a figure…", exporting.export_figure, "Ctrl+E"),
        Command("report", "Export a &report…", exporting.export_report),
        Command(
            "take_away",
            "Framework &flags and placement…",
            lambda w: w.open_page(TakeAwayDialog(w, w.document)),
            is_enabled=_has_shards,
        ),
        Command("graphml", "Export &GraphML…", exporting.export_graphml),
        Command("copy_image", "&Copy as image", exporting.copy_image, "Ctrl+Shift+C"),
        None,
        Command("quit", "&Quit", lambda w: w.close(), "Ctrl+Q"),
    ],
    "&Edit": [
        Command("undo", "&Undo", lambda w: w.document.history.undo(), "Ctrl+Z", _can_undo),
        Command(
            "redo",
            "&Redo",
            lambda w: w.document.history.redo(),
            "Ctrl+Shift+Z; Ctrl+Y",
            lambda w: w.document.history.canRedo(),
        ),
        None,
        Command("move_to", "&Move to…", editing.move_to, "M", editing.selected_ranks),
        Command("pin", "&Pin or unpin", editing.toggle_pins, "P", editing.selected_ranks),
        Command(
            "reset",
            "Reset the p&lacement",
            lambda w: w.document.edit("Reset", with_default_placement),
            "Ctrl+R",
            _has_shards,
            button_text="Reset",
        ),
        Command(
            "fill",
            "F&ill the system with replicas",
            lambda w: w.document.edit("Fill", filling_the_system),
            is_enabled=_has_model,
            button_text="Use all",
        ),
        None,
        Command("fail", "&Fail", partial(editing.set_health, health=0), "X", _has_selection),
        Command(
            "repair",
            "Rep&air",
            partial(editing.set_health, health=1),
            "Shift+X",
            lambda w: _has_selection(w) and _has_faults(w),
        ),
        Command(
            "repair_all",
            "Repair &everything",
            lambda w: w.document.edit("Repair everything", lambda s: s.changed({"faults": None})),
            is_enabled=_has_faults,
        ),
        Command(
            "rescue",
            "Move stranded shards to &spares",
            lambda w: w.document.edit("Move to spares", rescued),
            is_enabled=lambda w: w.document.report.is_stranded.any(),
            button_text="Move to spares",
        ),
        None,
        Command("add_job", "Add a &job", lambda w: w.document.edit("Add a job", with_new_job), "Ctrl+J", _has_model),
        Command("next_job", "Select the ne&xt job", editing.select_next_job, "J", _has_several_jobs),
        Command("rename_job", "Name the jo&b…", editing.rename_job, is_enabled=_has_model, button_text="Name…"),
        Command(
            "remove_job",
            "Remo&ve the job",
            lambda w: w.document.edit(f"Remove {w.document.report.name}", without_job),
            is_enabled=_has_several_jobs,
            button_text="Remove",
        ),
        None,
        Command("edit_shape", "Model s&hape…", lambda w: ShapeDialog(w, w.document).open(), button_text="Shape…"),
        Command("note", "&Note…", editing.edit_note, "N", _has_selection),
        Command("title", "&Title…", editing.edit_title),
        Command("escape", "&Cancel, or clear the selection", viewing.escape, "Esc"),
    ],
    "&View": [
        Command("fit", "&Fit", lambda w: w.canvas.fit(), "F"),
        Command("zoom_in", "Zoom &in", lambda w: w.canvas.zoom(1.4), "+; ="),
        Command("zoom_out", "Zoom &out", lambda w: w.canvas.zoom(1 / 1.4), "-"),
        Command("go_to", "&Go to…", viewing.go_to, "G"),
        Command("bottleneck", "Go to the &bottleneck", viewing.go_to_bottleneck, "B", _has_shards),
        None,
        Command(
            "present", "&Presenter mode", lambda w: w.presenter.toggle(), "F5", is_checked=lambda w: w.presenter.is_on
        ),
        Command("larger", "La&rger interface", partial(viewing.step_scale, direction=1), "Ctrl+=; Ctrl++"),
        Command("smaller", "S&maller interface", partial(viewing.step_scale, direction=-1), "Ctrl+-"),
        None,
        Command(
            "schematic",
            "Sc&hematic view",
            lambda w: w.state.set_look(view=None if w.canvas.is_schematic else "schematic"),
            "V",
            is_checked=lambda w: w.state.look.view == "schematic",
        ),
        _layer("shards", "Shards"),
        _layer("load", "Link load"),
        _layer("rates", "Link rates"),
        _layer("host", "PCIe and CPUs"),
        _layer("network", "Network"),
        None,
        _panel("setup", "Setup panel", "Ctrl+1"),
        _panel("charts", "Charts", "Ctrl+2"),
        _panel("side", "Details and studies", "Ctrl+3")._replace(button_text="Details"),
        _panel("model_view", "Model view", "Ctrl+4"),
        Command("close_page", "&Close the study", lambda w: w.side.close_page(), "Ctrl+W"),
        Command(
            "theme",
            "&Light theme",
            lambda w: w.state.set_theme(DARK if w.state.theme is LIGHT else LIGHT),
            "Ctrl+T",
            is_checked=lambda w: w.state.theme is LIGHT,
        ),
    ],
    "&Analyse": [
        Command(
            "plan",
            "&Plan the layout…",
            lambda w: w.open_page(PlannerDialog(w, w.document, w.state)),
            "Ctrl+L",
            _has_model,
            button_text="Plan…",
        ),
        Command("tidy", "&Tidy the placement", deciding.start_tidying, "T", _has_shards, button_text="Tidy"),
        None,
        Command(
            "baseline",
            "Pin as the &baseline",
            deciding.toggle_baseline,
            "Ctrl+B",
            is_checked=lambda w: w.document.baseline,
        ),
        Command("compare", "&Compare side by side…", lambda w: w.open_page(CompareDialog(w, w.document, w.state))),
        Command(
            "generations",
            "Across the &generations…",
            deciding.open_study("Generations", across_generations),
            is_enabled=_has_model,
        ),
        Command("scaling", "Sc&aling over GPU count…", deciding.open_study("Scaling", scaling), is_enabled=_has_model),
        Command(
            "lock_in",
            "&Lock-in: the NVLink domain needed…",
            deciding.open_study("Lock-in", lock_in),
            is_enabled=_has_model,
        ),
        Command(
            "size", "&How many GPUs…", lambda w: w.open_page(SizeDialog(w, w.document, w.state)), is_enabled=_has_model
        ),
        Command("budget", "B&udget…", lambda w: w.open_page(BudgetDialog(w, w.document)), is_enabled=_has_model),
        Command("diagnose", "&Why is the real run slow…", opening.open_diagnosis),
        None,
        Command("working", "Show the &working", lambda w: viewing.follow(w, Explain("step_time_s")), "W", _has_shards),
        Command(
            "spec_sheet",
            "&Spec sheet",
            lambda w: w.open_page(sections_page(w, "Spec sheet", spec_sheet(w.document.report.cluster), w.state.theme)),
            button_text="Specs…",
        ),
        Command(
            "validation",
            "&Validation",
            lambda w: w.open_page(ValidationDialog(w, w.state.theme, partial(saving.open_untitled, w))),
        ),
    ],
    "&Learn": [
        Command(
            "examples", "&Examples…", lambda w: Gallery(w, w.state.theme, partial(teaching.open_example, w)).open()
        ),
        Command("lessons", "&Lessons…", teaching.choose_lesson),
        Command("next_lesson", "&Next lesson", teaching.next_lesson, "Ctrl+N"),
        Command(
            "page_on",
            "Next pa&ge",
            partial(teaching.turn_page, direction=1),
            "PgDown",
            _has_pages,
            button_text="Next ›",
        ),
        Command(
            "page_back",
            "Pre&vious page",
            partial(teaching.turn_page, direction=-1),
            "PgUp",
            _can_go_back,
            button_text="‹ Back",
        ),
        Command(
            "hand_in", "&Hand in…", teaching.hand_in, is_enabled=lambda w: w.lesson.attempt, button_text="Hand in…"
        ),
        None,
        Command(
            "make_lesson",
            "M&ake a lesson from this scenario…",
            teaching.make_lesson,
            is_enabled=lambda w: not w.lesson.attempt,
        ),
        Command(
            "copy_lesson",
            "Copy this lesson to &my catalog",
            teaching.copy_lesson,
            is_enabled=lambda w: w.lesson.attempt and lesson_source(w.lesson_id),
        ),
        None,
        Command("play_step", "Play a &step", playing.play_the_step, "S", lambda w: w.document.report.runnable),
        Command("play_collective", "Play a &collective", playing.play_a_collective, "C"),
        Command("pause", "&Pause or go on", lambda w: w.player.toggle(), "K"),
        Command("step_back", "One step &back", lambda w: w.player.step(-1), ","),
        Command("step_on", "One step &on", lambda w: w.player.step(1), "."),
    ],
    "&Help": [
        Command("manual", "&Manual", show_manual, "F1"),
        Command("tour", "Take the &tour", teaching.start_tour),
        Command("palette", "&Command palette…", viewing.show_palette, "Ctrl+K; Ctrl+Shift+P"),
        Command("shortcuts", "&Shortcuts", viewing.show_shortcuts, "?"),
        Command(
            "glossary", "&Glossary", lambda w: w.open_page(sections_page(w, "Glossary", [glossary()], w.state.theme))
        ),
    ],
}
COMMANDS = [command for commands in MENUS.values() for command in commands if isinstance(command, Command)]
# A lesson keeps its secret. Only these work before its prediction is made, and the solvers rest while its goal is open.
TELL_NOTHING = {
    *("open", "paste", "data_folder", "quit", "escape", "fit", "zoom_in", "zoom_out", "present", "larger", "smaller"),
    *("show_model_view", "theme", "examples", "lessons", "next_lesson", "page_on", "page_back", "hand_in"),
    *("copy_lesson", "manual", "tour", "palette"),
}
SOLVERS = {"plan", "tidy", "size", "generations", "scaling", "lock_in"}
