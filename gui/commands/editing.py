"""Edits of the selection, from the menus and the keyboard."""

from functools import partial

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QCheckBox, QMenu

from ...model import ShardscopeError
from ...model.analysis.new_job import with_job_name
from ...model.core.units import plural
from ...model.hardware.mig import full_splits
from ...model.network.channels import element_place
from ...model.network.parts import Element, element_name
from ...model.present.inspection.facts import groups_of_rank, selected_devices
from ...model.present.inspection.fault_cost import fault_notice
from ...model.present.inspection.places import find_place
from ...model.present.inspection.sections import Selection
from ...model.scenario.carrying import carry_of
from ...model.scenario.edits import dropped, with_health, with_mig, with_note, with_note_moved, with_pins
from ..state.background import wait_for
from ..widgets.dialogs.base import ask_text
from ..widgets.workspace import Workspace

_SLOW_SHARES = (0.9, 0.75, 0.5, 0.25, 0.1)


def selected_elements(window: Workspace) -> tuple[Element, ...]:
    report, selection = window.document.report, window.state.selection
    cluster = report.cluster
    return selection.elements or tuple(
        dict.fromkeys(cluster.gpu_element(cluster.gpu_of[d]) for d in selected_devices(report, selection))
    )


def selected_ranks(window: Workspace) -> list[int]:
    selection, placement = window.state.selection, window.document.report.placement
    return list(selection.ranks) or np.flatnonzero(np.isin(placement, selection.devices)).tolist()


def move_to(window: Workspace) -> None:
    document, ranks = window.document, np.array(selected_ranks(window))
    what = f"rank {ranks[0]}" if len(ranks) == 1 else plural(len(ranks), "shard")
    share = QCheckBox("Share the GPU with what is there, instead of swapping")

    def move(text: str) -> None:
        targets = selected_devices(document.report, find_place(document.report, text))
        if not targets:
            raise ShardscopeError("Shards can only stand on GPUs.")
        first = int(document.report.placement[ranks].min())
        landing = carry_of(document.scenario, ranks, first).landing(targets[0])
        document.commit(f"Move {what}", dropped(document.scenario, ranks, landing, share.isChecked()))

    ask_text(window, "Move", f"Move {what} to: a GPU's number, or rank 5, box 2, rack 7", move, extra=share)


def set_health(window: Workspace, health: float) -> None:
    elements = selected_elements(window)
    verb = {0.0: "Fail", 1.0: "Repair"}.get(health, "Slow")
    document = window.document
    wiring = document.report.cluster.wiring
    what = element_place(wiring, elements[0]) if len(elements) == 1 else plural(len(elements), "part")
    is_done = document.edit(f"{verb} {what}", lambda scenario: with_health(scenario, elements, health))
    report = document.report
    if is_done and (notice := wait_for(verb, lambda _: fault_notice(report, elements), can_cancel=False)):
        document.noticed.emit(notice)


def toggle_pins(window: Workspace) -> None:
    ranks = selected_ranks(window)
    pins = not set(ranks) <= set(window.document.scenario.placement.pinned)
    window.document.edit("Pin" if pins else "Unpin", lambda scenario: with_pins(scenario, ranks, pins))


def edit_note(window: Workspace) -> None:
    document, element = window.document, selected_elements(window)[0]
    name = element_name(document.report.cluster.wiring, element)
    text = next((note.text for note in document.scenario.notes if note.at == name), "")
    prompt = f"A note pinned to {element_place(document.report.cluster.wiring, element)}. Empty text removes it."
    ask_text(
        window,
        "Set the note",
        prompt,
        lambda typed: document.commit("Change a note", with_note(document.scenario, element, typed)),
        text,
    )


def edit_title(window: Workspace) -> None:
    document = window.document
    prompt = "The title of figures and reports. Empty text names the model and the system."
    ask_text(
        window,
        "Set the title",
        prompt,
        lambda typed: document.commit("Change the title", replace(document.scenario, title=typed.strip())),
        document.scenario.title,
    )


def rename_job(window: Workspace) -> None:
    document = window.document
    ask_text(
        window,
        "Name the job",
        f"A name for {document.report.name}. Empty text gives it a number.",
        lambda typed: document.commit("Name a job", with_job_name(document.scenario, typed)),
        document.scenario.job_name,
    )


def select_next_job(window: Workspace) -> None:
    report = window.document.report
    window.document.select_job((report.number + 1) % len(report.jobs))


def _add_splits(menu: QMenu, window: Workspace, gpu: int) -> None:
    """The splits into equal instances come first, and the many others are folded away."""
    document, mixed = window.document, QMenu("Mixed sizes", menu)
    cluster = document.report.cluster
    for profiles in ((), *full_splits(cluster.wiring.unit(cluster.unit_of[gpu]).gpu)):
        title = " + ".join(f"{profiles.count(name)} × {name}" for name in dict.fromkeys(profiles)) or "Whole GPU"
        split = partial(document.edit, "Split with MIG", partial(with_mig, gpu=gpu, profiles=profiles))
        parent = mixed if len(set(profiles)) > 1 else menu
        parent.addAction(title, split)
    menu.addMenu(mixed)


def selection_menu(window: Workspace) -> QMenu:
    document, actions, elements = window.document, window.commands, selected_elements(window)
    cluster, ranks = document.report.cluster, selected_ranks(window)
    menu = QMenu(window)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if ranks:
        menu.addActions([actions["move_to"], actions["pin"]])
        groups = menu.addMenu("Select its")
        for title, members in groups_of_rank(document.report, ranks[0]).items():
            groups.addAction(title, partial(window.state.select, Selection(tuple(members.tolist()))))
        groups.setEnabled(not groups.isEmpty())
        menu.addSeparator()
    if not elements:
        menu.addActions([actions[name] for name in ("fit", "go_to", "reset", "repair_all", "copy_image")])
        return menu
    menu.addAction(actions["fail"])
    kind, index, owner = elements[0]
    if len(elements) == 1 and kind == "link" and (lanes := cluster.wiring.unit(owner).links[index].lanes) > 1:
        menu.addAction(f"Fail one of its {lanes} links", partial(set_health, window, (lanes - 1) / lanes))
    slow = menu.addMenu("Slow to")
    for share in _SLOW_SHARES:
        slow.addAction(f"{share:.0%}", partial(set_health, window, share))
    menu.addActions([actions[name] for name in ("repair", "rescue") if actions[name].isEnabled()])
    is_one_gpu = len(elements) == 1 and kind == "part" and index < cluster.wiring.unit(owner).gpus
    if is_one_gpu and cluster.wiring.unit(owner).gpu.mig:
        _add_splits(menu.addMenu("Split with MIG"), window, int(cluster.wiring.first_gpu[owner]) + index)
    menu.addSeparator()
    menu.addAction(actions["note"])
    for number, note in enumerate(document.scenario.notes):
        if note.offset and note.at == element_name(cluster.wiring, elements[0]):
            freed = partial(with_note_moved, index=number, offset_px=None)
            menu.addAction("Let its callout find a place", partial(document.edit, "Move a note", freed))
    return menu


def show_selection_menu(window: Workspace, at: QPoint) -> None:
    selection_menu(window).popup(at)
