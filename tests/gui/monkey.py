"""A seeded monkey that works the real window with mouse, keys, menus and whatever dialog is open."""

import random
import time
from pathlib import Path

import pytest
from PySide6.QtCore import QDeadlineTimer, QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication, QHelpEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QLineEdit,
    QMenu,
    QPushButton,
    QTableWidget,
    QWidget,
)
from shardscope.gui.commands import opening, teaching
from shardscope.gui.state.entry import commit_typing
from shardscope.gui.widgets.canvas.shard_drag import ShardDrag
from shardscope.gui.widgets.dialogs.studies import StudyDialog
from shardscope.model import evaluate, load
from shardscope.model.analysis.adapt import with_system
from shardscope.model.analysis.drop_map import Verdict, pace_noun, pace_s
from shardscope.model.engine.evaluator import Evaluator
from shardscope.model.formats.examples import example_titles
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.diagram.wires import middle
from shardscope.model.present.lessons.library import lesson_ids

INPUTS = sorted((Path(__file__).parents[1] / "model" / "inputs").iterdir())
LEFT_ALONE = {"quit", "data_folder", "detect"}  # they leave the window, or start another program
TEXTS = ["3", "0", "12", "rack 1", "bottleneck", "<b>&", "", "1e9", "rank 2", "u0/gpu1"]
NUMBERS = {"512": 512, "2k": 2048, "1,536": 1536, "1.024": None, "4x": None}  # None is a refusal
KEYS = Qt.KeyboardModifier


class Monkey:
    def __init__(self, driver, seed, folder):
        self.app, self.window, self.pick, self.folder = driver, driver.window, random.Random(seed), folder
        self.checked = None
        self.refusals = []
        driver.document.refused.connect(self.refusals.append)

    def answer(self, _parent, _title, _text, buttons, *_):
        return self.pick.choice(list(buttons))

    def file_to_save(self, _parent, _title, suggestion, *_):
        return str(self.folder / f"file{Path(suggestion).suffix}"), ""

    def file_to_open(self, *_):
        return str(self.pick.choice([*INPUTS, *sorted(self.folder.glob("file.*"))])), ""

    def point(self):
        canvas = self.app.canvas
        if self.pick.random() < 0.25:
            return QPoint(self.pick.randrange(canvas.width()), self.pick.randrange(canvas.height()))
        report = self.app.document.report
        held = self.pick.choice(report.jobs).placement.tolist() if self.pick.random() < 0.6 else []
        return self.app.gpu(self.pick.choice(held or range(report.cluster.devices)))

    def drag(self):
        self.app.carry(self.point(), self.point(), self.pick.choice([KEYS.NoModifier] * 3 + [KEYS.ShiftModifier]))
        self.check()
        self.pick.choice([self.change_system, self.undo, self.command, *[self.breathe] * 6])()
        if QApplication.activeModalWidget():  # on a real screen it takes the focus, which ends the drag
            self.app.canvas.cancel_gesture()
        self.app.hover(self.point())
        self.app.release()

    def drag_layers(self):
        strip = self.window.stages
        if strip.isVisible():
            self.app.drag(*(QPoint(self.pick.randrange(strip.width()), 10) for _ in "ab"), widget=strip)

    def drag_piece(self):
        view, canvas = self.window.model_view, self.app.canvas
        if view.isVisible():
            start, end = (QPoint(*map(self.pick.randrange, each.size().toTuple())) for each in (view, canvas))
            self.app.drag(start, view.mapFromGlobal(canvas.mapToGlobal(end)), widget=view)

    def study(self):
        self.window.lesson.answer(self.pick.randrange(4))
        self.window.commands[self.pick.choice(["page_on", "page_on", "page_back", "hand_in"])].trigger()

    def hold(self):
        """Long enough for the drop map to fill in. What it says of a target is what a drop there gives."""
        self.app.carry(self.point(), self.point())
        drag, deadline = self.app.canvas.gesture, QDeadlineTimer(150)
        while isinstance(drag, ShardDrag) and drag.is_working and not deadline.hasExpired():
            QApplication.processEvents()
        if isinstance(drag, ShardDrag) and drag is self.app.canvas.gesture and not drag.is_working:
            drops, device = drag.drop_map, self.pick.randrange(self.app.document.report.cluster.devices)
            if drops.at(device).verdict in (Verdict.FITS, Verdict.OVERFLOWS) and len(set(drops.carry.shift_to)) <= 1024:
                after = evaluate(drops.carry.dropped(drops.report.scenario, device, drops.shares))
                assert drops.at(device).pace_s == pytest.approx(pace_s(after, pace_noun(drops.report)), rel=1e-8)
        self.app.release()

    def drag_callout(self):
        canvas = self.app.canvas
        if not self.app.document.scenario.notes:
            self.app.document.edit("Note", lambda s: s.changed({"notes": [{"at": "u0/gpu0", "text": "A note"}]}))
        for callout in canvas.drawing.callouts(canvas.view)[:1]:
            self.app.drag((QPointF(*middle(callout.box)) * canvas.magnification).toPoint(), self.point())

    def rest_the_pointer(self):
        point = self.point()
        QApplication.sendEvent(self.app.canvas, QHelpEvent(QEvent.Type.ToolTip, point, point))

    def switch_view(self):
        self.window.commands["schematic"].trigger()
        self.click()

    def change_jobs(self):
        self.window.commands[self.pick.choice(["add_job", "add_job", "next_job", "remove_job"])].trigger()

    def switch_tab(self):
        self.window.side.setCurrentIndex(self.pick.randrange(self.window.side.count()))

    def click(self):
        self.app.click(self.point(), self.pick.choice([KEYS.NoModifier, KEYS.ControlModifier]))

    def fault(self):
        self.click()
        self.window.commands[self.pick.choice(["fail", "fail", "repair_all", "rescue"])].trigger()

    def menu(self):
        self.click()
        self.app.canvas.menu_requested.emit(QPoint(50, 50))
        if menu := QApplication.activePopupWidget():
            submenus = menu.findChildren(QMenu)  # in PySide6 6.8, action.menu() gives away the ownership of a menu
            self.pick.choice([action for each in (menu, *submenus) for action in each.actions()]).trigger()
            menu.close()

    def undo(self):
        self.window.commands[self.pick.choice(["undo", "undo", "redo"])].trigger()

    def command(self):
        self.window.commands[self.pick.choice(sorted(set(self.window.commands) - LEFT_ALONE))].trigger()

    def change_system(self):
        system = {"preset": self.pick.choice(machine_ids())}
        system["cards" if system["preset"] == "workstation" else "count"] = self.pick.choice([1, 1, 2, 3])
        self.app.document.edit("System", lambda scenario: with_system(scenario, system))

    def open_something(self):
        match self.pick.randrange(4):
            case 0:
                teaching.open_lesson(self.window, self.pick.choice(lesson_ids()))
            case 1:
                teaching.open_example(self.window, self.pick.choice(list(example_titles())))
            case 2:
                opening.open_file(self.window)
            case _:
                QGuiApplication.clipboard().setText(self.pick.choice(INPUTS).read_text()[: self.pick.randrange(2000)])
                opening.paste(self.window)

    def chart(self):
        self.window.charts.tabs.setCurrentIndex(self.pick.randrange(self.window.charts.tabs.count()))

    def breathe(self):
        QTest.qWait(self.pick.choice([0, 0, 1, 30]))

    def type_and_go_on(self):
        """A number typed without Enter is in the document, and in a saved file, or its refusal has been heard."""
        document = self.app.document
        key = "input_len" if document.scenario.job.is_serving else "seq_len"
        field, text = self.window.setup.editors[key], self.pick.choice(list(NUMBERS))
        if not field.isVisible() or not commit_typing(self.window) or not field.isVisible():
            return
        before = field.value()
        self.app.type_in(field, text)
        self.refusals.clear()
        command = self.pick.choice(["save_as", "fit", "baseline", "theme", "title", "plan"])
        self.window.commands[command].trigger()
        if NUMBERS[text] is None:
            assert (field.value(), text in self.refusals[0]) == (before, True)
            return
        assert field.value() == (getattr(document.scenario.job, key) or before) == NUMBERS[text]
        if command == "save_as":
            assert load(document.path) == document.scenario.selecting(0)

    def open_study(self):
        """It stays open while the scenario is edited."""
        if self.app.document.report.gpus <= 72:
            self.window.commands[self.pick.choice(["plan", "plan", "generations"])].trigger()

    def click_row(self, table):
        """However old the table is, it may change the system and the layout, and nothing else."""
        commit_typing(self.window)
        before = self.app.document.scenario
        table.itemClicked.emit(table.item(self.pick.randrange(table.rowCount()), 0))
        after = self.app.document.scenario
        assert (after.model, after.job.kind, after.budget.tokens) == (
            before.model,
            before.job.kind,
            before.budget.tokens,
        )
        if after.system == before.system:
            assert (after.title, after.notes, after.faults) == (before.title, before.notes, before.faults)

    def return_to_study(self):
        for dialog in self.window.findChildren(StudyDialog)[:1]:
            deadline = QDeadlineTimer(2000)
            while dialog.work.is_busy and not deadline.hasExpired():
                QTest.qWait(10)
                time.sleep(0.02)  # qWait keeps the interpreter from the search
            self.pick.choice([self.retitle, self.fault, self.change_system, self.breathe])()
            if dialog.table.rowCount():
                self.click_row(dialog.table)

    def retitle(self):
        self.app.document.edit("Title", lambda scenario: scenario.changed({"title": self.pick.choice(TEXTS)}))

    def use_control(self, parent=None):
        kinds = QAbstractButton | QAbstractSpinBox | QComboBox | QLineEdit | QTableWidget
        parent = parent or self.window.centralWidget()
        controls = [w for w in parent.findChildren(QWidget) if isinstance(w, kinds) and w.isVisible() and w.isEnabled()]
        match control := self.pick.choice(controls or [None]):
            case QComboBox() if control.count():
                control.setCurrentIndex(index := self.pick.randrange(control.count()))
                control.activated.emit(index)
            case QAbstractSpinBox():
                control.stepBy(self.pick.choice([-3, -1, 1, 1, 4]))
            case QLineEdit():
                control.selectAll()
                control.insert(self.pick.choice(TEXTS))
                if self.pick.random() < 0.5:
                    QTest.keyClick(control, Qt.Key.Key_Return)
            case QTableWidget() if control.rowCount():
                self.click_row(control)
            case QPushButton() if control.menu():  # a click would wait for the menu to close
                control.menu().aboutToShow.emit()  # some are filled only then
                self.pick.choice(control.menu().actions()).trigger()
            case QAbstractButton():
                control.click()

    def act(self):
        dialogs = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        dialogs.sort(key=QDialog.isModal)
        if dialogs and (dialogs[-1].isModal() or len(dialogs) > 2 or self.pick.random() < 0.5):
            dialogs[-1].reject() if self.pick.random() < 0.3 else self.use_control(dialogs[-1])
        else:
            often = [self.drag, self.command, self.use_control] * 3
            seldom = [self.drag_layers, self.click, self.fault, self.menu, self.undo, self.change_system, self.chart]
            careless = [self.type_and_go_on, self.open_study, self.return_to_study]
            seldom += [self.hold, self.drag_callout, self.rest_the_pointer, self.switch_view, self.change_jobs]
            seldom += [self.switch_tab, self.drag_piece, self.study]
            self.pick.choice([*often, *seldom, *careless, self.open_something, self.breathe])()
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self.check()
        assert not self.app.document.is_previewing

    def check(self):
        """What is on show equals an evaluation that shares no compiled job or route with it."""
        shown = self.app.document.shown
        assert self.app.canvas.scene.report is shown
        if shown is not self.checked:
            self.checked = shown
            old, fresh = shown.to_dict(), Evaluator().evaluate(shown.scenario).to_dict()
            differences = {key: (old[key], fresh[key]) for key in old if old[key] != fresh[key]}
            assert not differences, f"{differences} in {shown.scenario.to_dict()}"
