"""Saving, and the questions that keep work from being lost."""

from pathlib import Path

from ...model import Scenario, ShardscopeError, evaluate, save
from ...model.core.text import file_stem
from ...model.formats.scenario_file import SUFFIX
from ...model.present.inspection.summaries import scenario_title
from ..state.background import wait_for
from ..state.entry import commit_typing
from ..state.preferences import note_recent
from ..state.recovery import orphans
from ..widgets.dialogs import questions
from ..widgets.dialogs.base import show_error
from ..widgets.dialogs.files import ask_where_to_save
from ..widgets.dialogs.questions import Answer
from ..widgets.workspace import Workspace


def may_discard(window: Workspace) -> bool:
    if not commit_typing(window):
        return False
    if window.document.history.isClean():
        return True
    answer = questions.ask(
        window,
        "Unsaved changes",
        "Save the changes to this scenario first?",
        Answer.Save | Answer.Discard | Answer.Cancel,
        Answer.Save,
    )
    return save_scenario(window) if answer == Answer.Save else answer == Answer.Discard


def open_untitled(window: Workspace, scenario: Scenario) -> bool:
    if is_wanted := may_discard(window):
        window.document.start_over(scenario, None)
    return is_wanted


def scenario_stem(title: str) -> str:
    return file_stem(title, 80) or "scenario"


def suggested_stem(window: Workspace) -> Path:
    path = window.document.path
    return path.with_suffix("") if path else Path(scenario_stem(scenario_title(window.document.report)))


def save_to(window: Workspace, path: Path) -> bool:
    try:
        scenario, origin = window.document.scenario, window.document.path
        wait_for("Saving", lambda _: save(scenario, path, origin=origin), can_cancel=False)
    except ShardscopeError as error:
        show_error(window, "Cannot save", str(error))
        return False
    window.document.mark_saved(path.absolute())
    note_recent(path.absolute())
    return True


def save_as(window: Workspace) -> bool:
    name, _ = ask_where_to_save(
        window, "Save as", f"{suggested_stem(window)}{SUFFIX}", f"Scenarios (*{SUFFIX})", (SUFFIX,)
    )
    return bool(name) and save_to(window, Path(name))


def save_scenario(window: Workspace) -> bool:
    document = window.document
    if document.path is None:
        return save_as(window)
    if document.has_changed_on_disk():
        text = f"{document.path.name} has changed on disk since it was opened."
        titles = {Answer.Yes: "Overwrite", Answer.No: "Save as…"}
        answer = questions.ask(
            window, "Changed on disk", text, Answer.Yes | Answer.No | Answer.Cancel, Answer.No, titles
        )
        if answer != Answer.Yes:
            return answer == Answer.No and save_as(window)
    return save_to(window, document.path)


def offer_recovery(window: Workspace) -> None:
    """A window takes one document. Whatever else was left is offered at the next start."""
    document = window.document
    for orphan in orphans():
        name = orphan.path.name if orphan.path else scenario_title(evaluate(orphan.scenario))
        text = f"Shardscope stopped with unsaved changes to {name}. Restore them? Cancel keeps them for later."
        answer = questions.ask(
            window, "Recover unsaved work", text, Answer.Yes | Answer.Discard | Answer.Cancel, Answer.Yes
        )
        if answer == Answer.Yes:
            document.start_over(orphan.scenario, orphan.path)
            document.digest = orphan.digest
            document.history.resetClean()
        if answer == Answer.Discard or (answer == Answer.Yes and window.recovery.keep()):
            orphan.discard()
        orphan.lock.unlock()
        if answer == Answer.Yes:
            return
