import pytest
from PySide6.QtCore import QPoint, Qt
from shardscope.model import evaluate, load


@pytest.fixture
def two_jobs(open_window, scenario_of):
    """The first on GPUs 0 to 7, and the second on 8 to 15."""
    app = open_window(scenario_of(count=3, tp=8))
    app.run("add_job")
    return app


def test_a_job_is_added_named_and_removed_and_all_of_it_undone(open_window, scenario_of):
    app = open_window(start := scenario_of(count=3, tp=8))
    assert not app.window.setup.jobs.isVisible()
    app.run("add_job")
    assert (app.window.setup.jobs.isVisible(), app.placement) == (True, list(range(8, 16)))
    app.run("rename_job")
    app.answer("Job 1")
    assert "Another job" in app.dialog.error.text()
    app.dialog.focusWidget().selectAll()
    app.answer("<b>guest")
    assert app.window.setup.jobs.currentText() == "<b>guest"
    app.press("J")
    app.run("remove_job")
    assert (app.document.scenario.job_names, app.placement) == (["<b>guest"], list(range(8, 16)))
    for _ in range(3):
        app.run("undo")
    assert (app.document.scenario, app.window.setup.jobs.isVisible()) == (start, False)


def test_a_full_system_grows_for_a_new_job(open_window, scenario_of):
    app = open_window(scenario_of(tp=8))
    app.run("add_job")
    assert (app.document.scenario.system.count, app.document.report.fits) == (2, True)


def test_a_click_selects_a_job_and_changes_nothing(two_jobs):
    app = two_jobs
    app.document.history.setClean()
    app.click(app.gpu(3))
    assert (app.document.report.name, app.window.state.selection.ranks) == ("Job 1", (3,))
    assert app.window.setup.editors["tp"].value() == 8
    app.click(app.gpu(10))
    assert (app.window.setup.jobs.currentText(), app.window.state.selection.ranks) == ("Job 2", (2,))
    assert not app.window.isWindowModified()


def test_any_job_is_dragged_and_swaps_with_another(two_jobs, choose_file, tmp_path):
    app = two_jobs
    app.drag(app.gpu(3), app.gpu(20))
    app.drag(app.gpu(8), app.gpu(0))
    first, second = (job.placement.tolist() for job in app.document.report.jobs)
    assert (first[:4], second[:2], app.document.history.undoText()) == ([8, 1, 2, 20], [0, 9], "Swap rank 0")
    path = choose_file(tmp_path / "two.shardscope")
    app.run("save")
    assert [job.placement.tolist() for job in evaluate(load(path)).jobs] == [first, second]


def test_a_job_says_what_its_neighbour_costs_it(two_jobs):
    app = two_jobs
    assert "cost it nothing" in app.window.headline.text()
    app.drag(app.gpu(8), app.gpu(0), Qt.KeyboardModifier.ShiftModifier)
    assert app.document.report.neighbours["slowdown"] > 0.1
    assert "shares GPU 0 with Job 1" in app.window.headline.text()
    assert "slower than alone" in app.window.inspector.toPlainText()
    app.click(app.gpu(0) - QPoint(6, 0))  # the first job's chip is the left one
    assert app.document.report.name == "Job 1"


def test_a_baseline_is_compared_job_by_job(two_jobs):
    two_jobs.run("baseline")
    two_jobs.press("J")
    assert two_jobs.document.baseline.name == "Job 1"


def test_every_schedule_can_be_chosen(open_window, scenario_of):
    app = open_window(scenario_of(tp=2, pp=4))
    choice, chosen = app.window.setup.editors["schedule"], []
    for index in range(choice.count()):
        choice.setCurrentIndex(index)
        choice.activated.emit(index)
        chosen.append(app.document.scenario.job.schedule)
    assert chosen == ["1f1b", "gpipe", "zb-1p", "zb-2p", "zb-v", "dualpipe"]
