"""Qt's menus and actions, made from the table of commands and kept up to date."""

from functools import partial
from typing import Any

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from ..state.entry import after_typing, commit_typing
from ..widgets.workspace import Workspace
from .table import COMMANDS, MENUS, SOLVERS, TELL_NOTHING, Command, Listing


def _is_enabled(command: Command, window: Workspace) -> bool:
    if window.state.is_sealed and command.name not in TELL_NOTHING:
        return False
    if window.lesson.has_open_goal and command.name in SOLVERS:
        return False
    return command.is_enabled is None or bool(command.is_enabled(window))


def _trigger(command: Command, window: Workspace, *_: Any) -> None:
    # What was typed may take away what the command needs, such as the selection.
    if commit_typing(window) and _is_enabled(command, window):
        command.run(window)
    refresh_actions(window)


def _fill(menu: QMenu, listing: Listing, window: Workspace) -> None:
    menu.clear()
    for title, act in listing.entries(window).items():
        menu.addAction(title.replace("&", "&&"), partial(after_typing, window, act))
    if menu.isEmpty():
        menu.addAction("None yet").setEnabled(False)


def _action_of(command: Command, window: Workspace) -> QAction:
    action = QAction(command.text, window, checkable=command.is_checked is not None)
    action.setShortcuts([QKeySequence(keys) for keys in command.keys.split("; ") if keys])
    action.setObjectName(command.name)
    # Or macOS would guess from a caption such as "Setup panel" that it belongs in the application's menu.
    action.setMenuRole(QAction.MenuRole.QuitRole if command.name == "quit" else QAction.MenuRole.NoRole)
    action.setIconText(command.button_text)
    action.triggered.connect(partial(_trigger, command, window))
    window.addAction(action)  # so that its keys work while the menu bar is hidden
    return action


def build_actions(window: Workspace) -> dict[str, QAction]:
    actions = {command.name: _action_of(command, window) for command in COMMANDS}
    for title, entries in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
            elif isinstance(entry, Listing):
                submenu = menu.addMenu(entry.text)
                submenu.aboutToShow.connect(partial(_fill, submenu, entry, window))
            else:
                menu.addAction(actions[entry.name])
    return actions


def refresh_actions(window: Workspace) -> None:
    for command in COMMANDS:
        action = window.commands[command.name]
        action.setEnabled(_is_enabled(command, window))
        action.setChecked(command.is_checked is not None and bool(command.is_checked(window)))
    history = window.document.history
    window.commands["undo"].setText(f"&Undo: {history.undoText().replace('&', '&&')}".removesuffix(": "))
    window.commands["redo"].setText(f"&Redo: {history.redoText().replace('&', '&&')}".removesuffix(": "))
