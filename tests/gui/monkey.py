"""A seeded monkey that works the real window with mouse, keys, menus and whatever dialog is open.

Each action returns whether it did what it is for, so that one which has gone stale is noticed.
"""

import random
import runpy
import time
from collections import Counter
from pathlib import Path

import pytest
from PySide6.QtCore import QDeadlineTimer, QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QHelpEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QCheckBox,
    QComboBox,
    QDialog,
    QLineEdit,
    QListWidget,
    QMenu,
    QPushButton,
    QSlider,
    QTableWidget,
    QWidget,
)
from shardscope.gui.commands import opening, teaching
from shardscope.gui.state.entry import commit_typing
from shardscope.gui.widgets.canvas.shard_drag import ShardDrag
from shardscope.gui.widgets.dialogs.choosers import Palette
from shardscope.gui.widgets.dialogs.diagnosis import DiagnosisDialog
from shardscope.gui.widgets.dialogs.importing import ImportDialog
from shardscope.gui.widgets.dialogs.studies import StudyDialog
from shardscope.gui.widgets.panels.number_box import NumberBox
from shardscope.model import evaluate, load
from shardscope.model.analysis.adapt import with_system
from shardscope.model.analysis.drop_map import Verdict, pace_noun, pace_s
from shardscope.model.engine.evaluator import Evaluator
from shardscope.model.formats.examples import example_titles
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.diagram.wires import middle
from shardscope.model.present.inspection.settings import job_settings
from shardscope.model.present.lessons.library import lesson_ids

WRITERS = runpy.run_path(str(Path(__file__).with_name("monkey_texts.py")))
INPUTS = sorted((Path(__file__).parents[1] / "model" / "inputs").iterdir())
LEFT_ALONE = {"quit", "data_folder", "detect"}  # they leave the window, or start another program
PANELS = "setup", "charts", "side", "model_view"
TEXTS = ["3", "0", "12", "rack 1", "bottleneck", "<b>&", "", "1e9", "rank 2", "u0/gpu1"]
NUMBERS = {"512": 512, "2k": 2048, "1,536": 1536, "1.024": None, "4x": None}  # None is a refusal
KEYS = Qt.KeyboardModifier
ARROWS = Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_Down
CONTROLS = QAbstractButton | QAbstractSpinBox | QComboBox | QLineEdit | QListWidget | QSlider | QTableWidget
MAX_SEARCHED_GPUS = 72  # a search on more would outlast the monkey's patience
PATIENCE_MS = 4000
ACTIONS = {}  # each name with its weight
OFTEN, SELDOM = 5, 0.4  # the slow actions are taken seldom


def action(weight=1):
    def register(method):
        ACTIONS[method.__name__] = weight
        return method

    return register


def button_of(dialog, text):
    return next(button for button in dialog.buttons.buttons() if button.text() == text)


def wait_until(is_ready):
    deadline = QDeadlineTimer(PATIENCE_MS)
    while not is_ready() and not deadline.hasExpired():
        QTest.qWait(5)
        time.sleep(0.02)  # qWait keeps the interpreter from a search
    return is_ready()


class Monkey:
    def __init__(self, driver, seed, folder):
        self.app, self.window, self.document, self.canvas = driver, driver.window, driver.document, driver.canvas
        self.pick, self.folder = random.Random(seed), folder
        self.checked = None
        self.refusals = []
        self.tried, self.worked, self.spent_s = Counter(), Counter(), Counter()  # by action
        self.commands_run, self.fields_edited = Counter(), Counter()
        driver.document.refused.connect(self.refusals.append)

    def act(self):
        dialogs = sorted(self.dialogs(), key=QDialog.isModal)
        started_s = time.monotonic()
        if dialogs and (dialogs[-1].isModal() or len(dialogs) > 2 or self.pick.random() < 0.4):
            name, has_worked = "work_a_dialog", self.work_a_dialog(dialogs[-1])
        else:
            (name,) = self.pick.choices(list(ACTIONS), list(ACTIONS.values()))
            has_worked = getattr(self, name)()
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self.tried[name] += 1
        self.worked[name] += bool(has_worked)
        self.spent_s[name] += time.monotonic() - started_s
        self.check_figures()
        self.check_controls()
        assert not self.document.is_previewing

    def check_figures(self):
        """What is on show equals an evaluation that shares no compiled job or route with it."""
        shown = self.document.shown
        assert self.canvas.scene.report is shown
        if shown is not self.checked:
            self.checked = shown
            old, fresh = shown.to_dict(), Evaluator().evaluate(shown.scenario).to_dict()
            differences = {key: (old[key], fresh[key]) for key in old if old[key] != fresh[key]}
            assert not differences, f"{differences} in {shown.scenario.to_dict()}"

    def check_controls(self):
        """The menus tick the panels that are on show, and the setup panel's fields say what the job is."""
        for name in PANELS:
            assert self.window.commands[f"show_{name}"].isChecked() != getattr(self.window, name).isHidden(), name
        settings = job_settings(self.document.report)
        for key, editor in self.window.setup.editors.items():
            if key not in settings:
                assert not editor.isVisible(), key
                continue
            shown, wanted = editor.isChecked() if isinstance(editor, QCheckBox) else editor.value(), settings[key]
            if isinstance(shown, list):
                shown, wanted = set(shown), set(wanted)
            assert shown == wanted, f"{key} shows {shown} for {wanted} in {self.document.scenario.to_dict()}"

    def tally(self):
        lines = [f"{'Action':<24}{'tried':>7}{'worked':>7}{'s':>7}"]
        for name in sorted(self.tried):
            lines.append(f"{name:<24}{self.tried[name]:>7}{self.worked[name]:>7}{self.spent_s[name]:>7.1f}")
        commands = set(self.window.commands) - LEFT_ALONE - set(self.commands_run)
        fields = set(self.window.setup.editors) - set(self.fields_edited)
        return "\n".join([*lines, f"Commands never run: {sorted(commands)}", f"Fields never edited: {sorted(fields)}"])

    @property
    def idle_actions(self):
        return [name for name in ACTIONS if not self.worked[name]]

    # These stand in for the dialogs that would block.

    def answer(self, _parent, _title, _text, buttons, *_):
        return self.pick.choice(list(buttons))

    def file_to_save(self, _parent, _title, suggestion, *_):
        return str(self.folder / f"file{Path(suggestion).suffix}"), ""

    def file_to_open(self, *_):
        saved = sorted(self.folder.glob("file.*"))
        return str(self.pick.choice(self.pick.choice([INPUTS, saved or INPUTS]))), ""

    # What the actions share.

    def dialogs(self, kind=QDialog):
        return [dialog for dialog in self.window.findChildren(kind) if dialog.isVisible()]

    def sight(self):
        """Enough of what the user sees to tell whether anything has happened."""
        window, state, attempt = self.window, self.window.state, self.window.lesson.attempt
        edits = self.document.scenario, self.document.path, id(self.document.baseline)
        looks = state.selection, state.look, state.unfolded, state.theme.name, state.scale, self.canvas.view
        panels = [getattr(window, name).isHidden() for name in PANELS], self.dialogs(), window.charts.name
        return edits, looks, panels, attempt and (attempt.place, attempt.is_asking)

    def changes_the_sight(self, do, *arguments):
        before = self.sight()
        do(*arguments)
        return self.sight() != before

    def changes_the_scenario(self, do, *arguments):
        before = self.document.scenario
        do(*arguments)
        return self.document.scenario != before

    def run(self, *names):
        """One of these commands, if any is enabled."""
        enabled = [name for name in names if self.window.commands[name].isEnabled()]
        if enabled:
            self.commands_run[name := self.pick.choice(enabled)] += 1
            self.window.commands[name].trigger()
        return bool(enabled)

    def open_page(self, *commands):
        commit_typing(self.window)  # or a mistake in a field would stop the command
        return self.window.side.currentWidget() if self.run(*commands) else None

    def go_back_to_work(self):
        """Lessons and presenter mode hide the setup panel."""
        commit_typing(self.window)
        self.window.presenter.leave()
        self.window.lesson.leave()
        if self.window.setup.isHidden():
            self.run("show_setup")

    def take_a_small_job(self):
        """Whether there is now one that can be searched in good time."""
        self.go_back_to_work()
        if self.document.report.gpus > MAX_SEARCHED_GPUS or not self.document.report.runnable:
            return teaching.open_example(self.window, "welcome")
        return True

    def point_in(self, widget):
        return QPoint(self.pick.randrange(widget.width()), self.pick.randrange(widget.height()))

    def point(self):
        if self.pick.random() < 0.25:
            return self.point_in(self.canvas)
        if self.pick.random() < 0.6:
            return self.chip()
        return self.app.gpu(self.pick.randrange(self.document.report.cluster.devices))

    def chip(self):
        """Of any job."""
        return self.app.gpu(self.pick.choice(self.pick.choice(self.document.report.jobs).placement.tolist() or [0]))

    def choose(self, box, index):
        box.setCurrentIndex(index)
        box.activated.emit(index)
        box.hidePopup()

    def work(self, control):
        match control:
            case QComboBox() if control.count():
                self.choose(control, self.pick.randrange(control.count()))
            case QAbstractSpinBox():
                control.stepBy(self.pick.choice([-3, -1, 1, 1, 4]))
            case QSlider():
                control.setValue(self.pick.randint(0, control.maximum()))
            case QLineEdit():
                control.selectAll()
                control.insert(self.pick.choice(TEXTS))
                if self.pick.random() < 0.5:
                    QTest.keyClick(control, Qt.Key.Key_Return)
            case QTableWidget() if control.rowCount():
                self.click_row(control)
            case QListWidget() if control.count() and not isinstance(control.window(), Palette):  # which lists Quit
                control.setCurrentRow(self.pick.randrange(control.count()))
            case QPushButton() if control.menu():  # a click would wait for the menu to close
                control.menu().aboutToShow.emit()  # some are filled only then
                self.pick.choice(control.menu().actions()).trigger()
            case QAbstractButton():
                control.click()
            case _:
                return False
        return True

    def work_any_control(self, parent):
        controls = [each for each in parent.findChildren(QWidget) if isinstance(each, CONTROLS)]
        usable = [each for each in controls if each.isVisible() and each.isEnabled()]
        return bool(usable) and self.work(self.pick.choice(usable))

    def work_a_dialog(self, dialog):
        if self.pick.random() < 0.3:
            return self.changes_the_sight(dialog.reject)
        return self.work_any_control(dialog)

    # The canvas.

    @action(OFTEN)
    def drag(self):
        start = self.pick.choice([self.chip, self.point])()
        self.app.carry(start, self.point(), self.pick.choice([KEYS.NoModifier] * 3 + [KEYS.ShiftModifier]))
        self.check_figures()
        self.pick.choice([self.change_system, self.undo, self.command, *[self.breathe] * 6])()
        if QApplication.activeModalWidget():  # on a real screen it takes the focus, which ends the drag
            self.canvas.cancel_gesture()
        self.app.hover(self.point())
        return self.changes_the_scenario(self.app.release)

    @action()
    def hold(self):
        """Long enough for the drop map to fill in. What it says of a target is what a drop there gives."""
        self.app.carry(self.chip(), self.point())
        drag, deadline, is_compared = self.canvas.gesture, QDeadlineTimer(300), False
        while isinstance(drag, ShardDrag) and drag.is_working and not deadline.hasExpired():
            QApplication.processEvents()
        if isinstance(drag, ShardDrag) and drag is self.canvas.gesture and not drag.is_working:
            drops, devices = drag.drop_map, self.pick.choices(range(self.document.report.cluster.devices), k=8)
            judged = [device for device in devices if drops.at(device).verdict in (Verdict.FITS, Verdict.OVERFLOWS)]
            if judged and len(set(drops.carry.shift_to)) <= 1024:
                device = judged[0]
                after = evaluate(drops.carry.dropped(drops.report.scenario, device, drops.shares))
                assert drops.at(device).pace_s == pytest.approx(pace_s(after, pace_noun(drops.report)), rel=1e-8)
                is_compared = True
        self.app.release()
        return is_compared

    def title_over(self, device):
        """A place at which the tray, box or rack of a device can be picked up, whichever is the smallest."""
        canvas, (x, y) = self.canvas, self.app.gpu(device).toTuple()
        gpu, handles = self.document.report.cluster.gpu_of[device], {}
        for step_px in range(4, 260, 4):
            for point in (QPoint(x, y - step_px), QPoint(x - step_px, y), QPoint(x + step_px, y)):
                hit = canvas.drawing.hit(canvas.view, *(QPointF(point) / canvas.magnification).toTuple())
                if hit.device is None and gpu in (hit.carries or ()):
                    handles.setdefault(len(hit.carries), point)
        return handles[min(handles)] if handles else None

    @action()
    def drag_a_title(self):
        """That of a tray, box or rack, with all that it holds."""
        if self.document.report.cluster.devices <= 8:  # a lone box has nowhere to go
            teaching.open_example(self.window, "welcome")
        self.run("fit")
        report = self.document.report
        title = self.title_over(self.pick.choice(report.placement.tolist() or [0]))
        target = self.app.gpu(self.pick.randrange(report.cluster.devices))
        return title is not None and self.changes_the_scenario(self.app.drag, title, target)

    @action()
    def drag_between_pools(self):
        if not self.document.scenario.job.prefill_pool and not teaching.open_example(self.window, "two-pools"):
            return False
        self.run("fit")
        before, held = self.document.scenario.job, self.document.report.placement.tolist()
        if not held:
            return False
        source, target = self.pick.sample([held[0], held[-1]], 2)  # the decode pool's ranks come first
        if title := self.title_over(source):
            self.app.drag(title, self.app.gpu(target))
        return self.document.scenario.job != before

    @action()
    def drag_layers(self):
        strip = self.window.stages
        if not strip.isVisible() and self.take_a_small_job():
            self.window.setup.editors["pp"].enter(2)
        return strip.isVisible() and self.changes_the_scenario(
            self.app.drag, self.point_in(strip), self.point_in(strip), KEYS.NoModifier, strip
        )

    @action()
    def drag_piece(self):
        view = self.window.model_view
        if not view.isVisible():
            self.run("show_model_view")
        end = view.mapFromGlobal(self.canvas.mapToGlobal(self.point()))
        return view.isVisible() and self.changes_the_scenario(
            self.app.drag, self.point_in(view), end, KEYS.NoModifier, view
        )

    @action()
    def drag_callout(self):
        if not self.document.scenario.notes:
            self.document.edit("Note", lambda s: s.changed({"notes": [{"at": "u0/gpu0", "text": "A note"}]}))
        callouts = self.canvas.drawing.callouts(self.canvas.view)
        if not callouts:
            return False
        start = (QPointF(*middle(callouts[0].box)) * self.canvas.magnification).toPoint()
        return self.changes_the_scenario(self.app.drag, start, self.point())

    @action()
    def click(self):
        keys = self.pick.choice([KEYS.NoModifier, KEYS.ControlModifier])
        return self.changes_the_sight(self.app.click, self.point(), keys)

    @action()
    def double_click(self):
        self.app.click(point := self.point())
        return self.changes_the_sight(QTest.mouseDClick, self.canvas, Qt.MouseButton.LeftButton, KEYS.NoModifier, point)

    @action()
    def turn_the_wheel(self):
        at, turn = QPointF(self.point()), QPoint(0, self.pick.choice([-600, -120, 120, 600]))
        buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(at, at, QPoint(), turn, buttons, KEYS.NoModifier, phase, False)
        return self.changes_the_sight(QApplication.sendEvent, self.canvas, event)

    @action()
    def press_an_arrow(self):
        widget = self.pick.choice([each for each in (self.canvas, self.window.stages) if each.isVisible()])
        keys = self.pick.choice([KEYS.NoModifier, KEYS.ShiftModifier])
        return self.changes_the_sight(QTest.keyClick, widget, self.pick.choice(ARROWS), keys)

    @action()
    def rest_the_pointer(self):
        point = self.point()
        QApplication.sendEvent(self.canvas, QHelpEvent(QEvent.Type.ToolTip, point, point))
        return self.canvas.tip is not None

    @action()
    def click_the_schematic(self):
        if not self.canvas.is_schematic or self.pick.random() < 0.3:
            self.run("schematic")
        return self.click() and self.canvas.is_schematic

    @action()
    def choose_a_look(self):
        """What is chosen in the Show menu is ticked when it next opens."""
        if not self.window.canvas_bar.look_button.isVisible() or not self.window.canvas_bar.look_button.isEnabled():
            return False
        title, entry = self.pick.choice(list(self.app.looks().items()))
        has_worked = self.changes_the_sight(entry.trigger)
        ticked = {title: entry.isChecked() for title, entry in self.app.looks().items()}
        assert ticked.get(title, True) or self.window.state.is_sealed, title
        return has_worked

    @action()
    def fault(self):
        self.click()
        return self.changes_the_scenario(self.run, "fail", "fail", "repair", "repair_all", "rescue")

    @action()
    def menu(self):
        self.click()
        before = self.sight()
        self.canvas.menu_requested.emit(QPoint(50, 50))
        if menu := QApplication.activePopupWidget():
            submenus = menu.findChildren(QMenu)  # in PySide6 6.8, action.menu() gives away the ownership of a menu
            self.pick.choice([entry for each in (menu, *submenus) for entry in each.actions()]).trigger()
            menu.close()
        return self.sight() != before

    # The menus and the panels.

    @action(OFTEN)
    def command(self):
        """Of a few that are enabled, the one that has been run least."""
        names = [name for name, each in self.window.commands.items() if each.isEnabled() and name not in LEFT_ALONE]
        return self.run(min(self.pick.sample(names, min(len(names), 10)), key=self.commands_run.__getitem__))

    @action()
    def use_the_palette(self):
        if not (commit_typing(self.window) and self.run("palette")):
            return False
        line = self.app.dialog.line
        line.setText(
            self.pick.choice(["system: dgx", "model: llama", "chart: time", "lesson: pipe", "zoom", "no such"])
        )
        before = self.document.scenario, self.canvas.view, self.window.charts.name
        QTest.keyClick(line, Qt.Key.Key_Return)
        return (self.document.scenario, self.canvas.view, self.window.charts.name) != before

    @action()
    def undo(self):
        return self.changes_the_scenario(self.run, "undo", "undo", "redo")

    @action(OFTEN)
    def use_control(self):
        return self.work_any_control(self.window.centralWidget())

    @action()
    def breathe(self):
        QTest.qWait(self.pick.choice([0, 0, 1, 30]))
        return True

    @action()
    def change_system(self):
        system = {"preset": self.pick.choice(machine_ids())}
        system["cards" if system["preset"] == "workstation" else "count"] = self.pick.choice([1, 1, 2, 3])
        return self.changes_the_scenario(self.document.edit, "System", lambda scenario: with_system(scenario, system))

    @action()
    def change_jobs(self):
        if not self.document.scenario.jobs and self.pick.random() < 0.3:  # or there may be no GPU to spare
            teaching.open_example(self.window, "two-tenants")
        return self.changes_the_scenario(self.run, "add_job", "next_job", "next_job", "remove_job")

    @action()
    def fold(self):
        """A closed fold hides all its fields."""
        self.go_back_to_work()
        fold = self.pick.choice([fold for fold in self.window.setup.folds.values() if fold.isVisible()] or [None])
        if fold is None:
            return False
        was_open = fold.is_open
        fold.findChild(QAbstractButton).click()
        assert fold.is_open != was_open
        assert fold.is_open or not any(each.isVisible() for each in fold.findChildren(NumberBox))
        return True

    def unfold_the_fields(self):
        self.go_back_to_work()
        for title, fold in self.window.setup.folds.items():
            if title != "Suggestions":
                fold.set_open(True)

    @action(OFTEN)
    def edit_a_field(self):
        """Of those that apply, one that has been edited least."""
        self.unfold_the_fields()
        setup = self.window.setup
        editors = setup.editors | {f"fabric.{key}": editor for key, editor in setup.fabric.editors.items()}
        keys = [key for key, editor in editors.items() if editor.isVisible()]
        if not keys:
            return False
        key = min(self.pick.sample(keys, len(keys)), key=self.fields_edited.__getitem__)
        self.fields_edited[key] += 1
        return self.changes_the_scenario(self.work, editors[key])

    @action(2)
    def edit_a_serving_field(self):
        """A model with experts, served by two pools, has the most fields."""
        if not self.document.scenario.job.prefill_pool:
            teaching.open_example(self.window, "two-pools")
        return self.edit_a_field() and self.document.scenario.job.is_serving

    @action()
    def change_the_work(self):
        """Between training, fine-tuning, and serving in one pool or two, each of which has fields of its own."""
        self.unfold_the_fields()
        editors = [self.window.setup.editors[key] for key in ("kind", "finetune", "pools", "load")]
        editors = [editor for editor in editors if editor.isVisible()]
        return self.changes_the_scenario(self.work, self.pick.choice(editors or [self.window.setup.model]))

    @action()
    def fine_tune(self):
        self.unfold_the_fields()
        editors = self.window.setup.editors
        for key, index in (("kind", 0), ("finetune", self.pick.choice([1, 2]))):
            if editors[key].isVisible():
                self.choose(editors[key], index)
        return editors["lora_rank"].isVisible() and self.changes_the_scenario(
            self.work, editors[self.pick.choice(["lora_rank", "lora_targets"])]
        )

    def start_typing(self, text):
        """Into a length in the setup panel, without Enter. Returns the job's key, if its field is on show."""
        commit_typing(self.window)
        key = "input_len" if self.document.scenario.job.is_serving else "seq_len"
        if not self.window.setup.editors[key].isVisible():
            return None
        self.app.type_in(self.window.setup.editors[key], text)
        return key

    @action()
    def type_and_go_on(self):
        """A number typed without Enter is in the document, and in a saved file, or its refusal has been heard."""
        self.unfold_the_fields()
        text, before = self.pick.choice(list(NUMBERS)), job_settings(self.document.report)
        if not (key := self.start_typing(text)):
            return False
        field, command = self.window.setup.editors[key], self.pick.choice(["save_as", "fit", "baseline", "title"])
        self.refusals.clear()
        self.run(command)
        if NUMBERS[text] is None:
            assert (field.value(), text in self.refusals[0]) == (before[key], True)
        elif not self.refusals:
            assert field.value() == (getattr(self.document.scenario.job, key) or before[key]) == NUMBERS[text]
            if command == "save_as":
                assert load(self.document.path) == self.document.scenario.selecting(0)
        return True

    def click_while_typing(self, button):
        """The click takes in what was typed, and does not then put an older scenario back."""
        if key := self.start_typing("768"):
            self.refusals.clear()
            button.click()
            assert self.refusals or job_settings(self.document.report)[key] == 768

    @action(SELDOM)
    def apply_a_suggestion(self):
        panel = self.window.advice
        if not self.take_a_small_job():
            return False
        self.window.setup.folds["Suggestions"].set_open(True)
        if not wait_until(lambda: panel.advice):
            return False
        index = self.pick.randrange(len(panel.advice))
        advice, apply = panel.advice[index], panel.rows[index].apply
        if self.pick.random() < 0.2:
            self.click_while_typing(apply)
            return False
        apply.click()
        assert self.document.scenario == advice.scenario
        return True

    @action()
    def press_details(self):
        side, buttons = self.window.side, self.window.canvas_bar.findChildren(QAbstractButton)
        details = next(button for button in buttons if button.text() == "Details")
        if not (commit_typing(self.window) and details.isVisible() and details.isEnabled()):
            return False
        was_shown = side.isVisible()
        details.click()
        assert side.isVisible() == details.isChecked() != was_shown
        return True

    @action()
    def borrow_the_side_panel(self):
        """Studies open the panel if they must, and the last one to close leaves it as they found it."""
        self.go_back_to_work()
        side = self.window.side
        for page in side.pages:
            page.reject()
        was_shown = side.isVisible()
        for _ in range(self.pick.randint(1, 2)):
            self.open_page("budget", "spec_sheet", "glossary", "working", "take_away", "compare", "diagnose")
        assert side.currentWidget().isVisible()
        for page in self.pick.sample(side.pages, len(side.pages)):
            side.setCurrentWidget(page)
            self.run("close_page")
        assert (side.pages, side.isVisible()) == ([], was_shown), (side.pages, was_shown)
        return not was_shown

    @action()
    def switch_tab(self):
        side = self.window.side
        if side.count() == 1:
            self.open_page("budget", "working", "compare")
        return self.changes_the_sight(side.setCurrentIndex, self.pick.randrange(side.count()))

    @action()
    def chart(self):
        tabs = self.window.charts.tabs
        return self.changes_the_sight(tabs.setCurrentIndex, self.pick.randrange(tabs.count()))

    @action()
    def click_a_figure(self):
        """A key figure, a mark in the chart, or a row of the details."""
        widgets = self.window.headline, self.window.charts.view.viewport(), self.window.inspector.viewport()
        widget = self.pick.choice([each for each in widgets if each.isVisible()])
        left, point = Qt.MouseButton.LeftButton, self.point_in(widget)
        return self.changes_the_sight(QTest.mouseClick, widget, left, KEYS.NoModifier, point)

    @action()
    def resize(self):
        size = self.pick.choice([(1024, 640), (1366, 768), (1366, 768), (1600, 1000)])
        if self.window.presenter.is_on or self.window.size().toTuple() == size:
            return False
        self.window.resize(*size)
        return True

    # Studies.

    @action(SELDOM)
    def open_study(self):
        """It stays open while the scenario is edited."""
        return self.document.report.gpus <= MAX_SEARCHED_GPUS and self.open_page("plan", "plan", "generations")

    def click_row(self, table):
        """However old the table is, it may change the system and the layout, and nothing else."""
        commit_typing(self.window)
        if not table.rowCount():  # what was typed has run the study again
            return False
        before = self.document.scenario
        table.itemClicked.emit(table.item(self.pick.randrange(table.rowCount()), 0))
        after = self.document.scenario
        assert after.model == before.model
        assert (after.job.kind, after.budget.tokens) == (before.job.kind, before.budget.tokens)
        if after.system == before.system:
            assert (after.title, after.notes, after.faults) == (before.title, before.notes, before.faults)
        return after != before

    def retitle(self):
        self.document.edit("Title", lambda scenario: scenario.changed({"title": self.pick.choice(TEXTS)}))

    @action(SELDOM)
    def return_to_study(self):
        studies = [page for page in self.window.side.pages if isinstance(page, StudyDialog)]
        study = studies[0] if studies else self.take_a_small_job() and self.open_page("plan")
        if not study:
            return False
        wait_until(lambda: not study.work.is_busy)
        self.pick.choice([self.retitle, self.retitle, self.fault, self.change_system, self.breathe])()
        return self.click_row(study.table)

    @action(SELDOM)
    def ask_how_many_gpus(self):
        if not self.take_a_small_job() or not (page := self.open_page("size")):
            return False
        if self.document.scenario.job.is_serving:
            page.rate.editors["request_rate"].enter(self.pick.choice([0.5, 4]))
        else:
            page.inputs.entries["tokens"].enter(self.pick.choice(["1B", "20B"]))
            page.inputs.entries["days"].enter(self.pick.choice(["10", "60"]))
        button_of(page, "Run again").click()
        wait_until(lambda: not page.work.is_busy)
        return self.click_row(page.table)

    def diagnose_page(self):
        return (self.dialogs(DiagnosisDialog) or [self.open_page("diagnose")])[0]

    @action(SELDOM)
    def type_a_measured_step(self):
        if not self.take_a_small_job():
            return False
        if self.document.scenario.job.is_serving and self.pick.random() < 0.8:
            self.choose(self.window.setup.editors["kind"], 0)
        field = self.diagnose_page().step_time.editors["step_time_s"]
        measured_s = round((self.document.report.step_time_s or 1) * self.pick.choice([0.5, 1, 1.6, 3, 3]), 3)
        if not 0 < measured_s < 1e6:
            return False
        self.app.type_in(field, str(measured_s))
        QTest.keyClick(field, Qt.Key.Key_Return)
        assert self.document.scenario.observed.step_time_s == measured_s
        return True

    @action()
    def show_a_cause(self):
        """Show gives the step that its card promises, and Hide takes the cause out again."""
        if not self.type_a_measured_step():
            return False
        page = self.diagnose_page()
        if not (wait_until(lambda: page.diagnosis) and page.diagnosis.causes):
            return False
        index, before = self.pick.randrange(len(page.diagnosis.causes)), self.document.scenario
        cause, show = page.diagnosis.causes[index], page.show_buttons[index]
        was_showing_another = any(button.text() == "Hide" for button in page.show_buttons)
        if show.text() == "Hide":
            return False
        if self.pick.random() < 0.2:
            self.click_while_typing(show)
            return False
        show.click()
        assert self.document.scenario == cause.scenario
        if cause.kind != "near_full":  # which has no formula
            assert self.document.report.step_time_s == pytest.approx(cause.step_time_s), cause
        if self.pick.random() < 0.5:
            show.click()
            assert self.document.scenario == before or was_showing_another
        return True

    @action()
    def forget_the_run(self):
        if not self.document.scenario.observed.step_time_s and not self.type_a_measured_step():
            return False
        if not (page := self.diagnose_page()):
            return False
        self.pick.choice([self.retitle, self.breathe])()
        title, forget = self.document.scenario.title, button_of(page, "Forget the run")
        if not commit_typing(self.window):
            return False
        has_worked = self.changes_the_scenario(forget.click)
        after = self.document.scenario
        assert (after.observed.step_time_s, after.measured, after.title) == (None, None, title)
        return has_worked

    # What comes in from outside.

    def paste(self, text):
        """An import is one step of the history, and one that is refused or cancelled changes nothing."""
        commit_typing(self.window)
        before = self.document.scenario
        QGuiApplication.clipboard().setText(text)
        self.run("paste")
        for dialog in self.dialogs(ImportDialog):
            for editor in dialog.form.editors.values():
                if isinstance(editor, NumberBox) and not editor.value():
                    editor.enter(self.pick.choice([2, 8, 8, 16]))
                elif not editor.value() or self.pick.random() < 0.3:
                    self.work(editor)
            is_cancelled = self.pick.random() < 0.1
            button_of(dialog, "Cancel" if is_cancelled else "Import").click()
            assert self.document.scenario == before or not (is_cancelled or dialog.isVisible())
        after = self.document.scenario
        if after != before and not QApplication.activeModalWidget():
            self.run("undo")
            assert self.document.scenario == before
            self.run("redo")
            assert self.document.scenario == after
        return after != before

    @action()
    def paste_a_megatron_log(self):
        has_worked = self.paste(WRITERS["megatron_log"](self.pick))
        assert not has_worked or (self.document.scenario.observed.step_time_s and self.dialogs(DiagnosisDialog))
        return has_worked

    @action()
    def paste_an_nccl_log(self):
        has_worked = self.paste(WRITERS["nccl_log"](self.pick))
        assert not has_worked or self.dialogs(DiagnosisDialog)
        return has_worked

    @action()
    def paste_a_server_command(self):
        has_worked = self.paste(WRITERS["server_command"](self.pick))
        assert not has_worked or self.document.scenario.job.is_serving
        return has_worked

    @action()
    def paste_a_training_setup(self):
        has_worked = self.paste(WRITERS["training_configuration"](self.pick))
        assert not has_worked or not self.document.scenario.job.is_serving
        return has_worked

    @action()
    def paste_part_of_a_file(self):
        return self.paste(self.pick.choice(INPUTS).read_text()[: self.pick.randrange(2000)])

    @action()
    def drop_files(self):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path) for path in self.pick.sample(INPUTS, self.pick.randint(1, 3))])
        event = QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, KEYS.NoModifier)
        return self.changes_the_sight(self.window.dropEvent, event)

    @action()
    def open_a_file(self):
        return self.changes_the_sight(opening.open_file, self.window)

    @action()
    def open_an_example(self):
        return teaching.open_example(self.window, self.pick.choice(list(example_titles())))

    # Teaching.

    @action()
    def follow_a_lesson(self):
        lesson = self.window.lesson
        if not lesson.attempt:
            teaching.open_lesson(self.window, self.pick.choice(lesson_ids()))
        before = self.sight()
        for _ in range(self.pick.randint(1, 4)):
            if lesson.attempt and not QApplication.activeModalWidget():
                lesson.answer(self.pick.choice([0, 1, None]))
                self.run("page_on", "page_on", "page_on", "page_back")
        if self.pick.random() < 0.3 and not QApplication.activeModalWidget():
            self.run("hand_in", "copy_lesson")
        return self.sight() != before

    @action(SELDOM)
    def present(self):
        """Leaving presenter mode gives back the theme and the size of the interface."""
        state, presenter = self.window.state, self.window.presenter
        commit_typing(self.window)
        presenter.leave()
        before = state.theme, state.scale
        self.run("present")
        assert presenter.is_on
        self.pick.choice([self.follow_a_lesson, self.play, self.drag])()
        if self.pick.random() < 0.6 and presenter.leave():
            assert (state.theme, state.scale) == before
        return True

    @action()
    def play(self):
        player = self.window.player
        if not self.run("play_step", "play_collective") or not player.playback:
            return False
        self.run("pause", "step_on", "step_back")
        self.work(self.pick.choice([player.slider, player.speed, player.ways]))
        assert player.playback is None or 0 <= player.time_s <= player.playback.duration_s
        return True
