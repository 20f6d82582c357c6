"""Someone's way through a lesson: the page that they are on, their answers and their work."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...core.toml import parse_toml, toml_text
from ...scenario.records import Scenario
from ...scenario.tables import HandedStep, HandIn
from .lesson import Lesson, Step


class Page(NamedTuple):
    step: int
    kind: Literal["text", "prediction", "goal", "end"]


def _pages_of(lesson: Lesson) -> list[Page]:
    pages = []
    for index, step in enumerate(lesson.steps):
        if step.prediction:
            pages.append(Page(index, "prediction"))
        if step.goal:
            pages.append(Page(index, "goal"))
        if not (step.prediction or step.goal):
            pages.append(Page(index, "text"))
    return [*pages, Page(pages[-1].step, "end")]


class Attempt:
    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.pages = _pages_of(lesson)
        self.place = 0
        self.student = ""
        self.marks = [HandedStep()] * len(lesson.steps)
        self.work = [step.start for step in lesson.steps]

    @classmethod
    def handed_in(cls, lesson: Lesson, scenario: Scenario) -> "Attempt":
        """A scenario with no record of its own for a goal counts as the work on that goal.

        The lesson's title is not compared, since a teacher may have changed it.
        """
        attempt, hand_in, own = cls(lesson), scenario.hand_in or HandIn(), replace(scenario, hand_in=None)
        attempt.student = hand_in.student
        if len(hand_in.steps) == len(lesson.steps):
            attempt.marks = list(hand_in.steps)
        for index in attempt.goals or [0]:
            text = attempt.marks[index].scenario
            attempt.work[index] = Scenario.from_dict(parse_toml(text)) if text else own
        return attempt

    @property
    def page(self) -> Page:
        return self.pages[self.place]

    @property
    def step(self) -> Step:
        return self.lesson.steps[self.page.step]

    @property
    def goals(self) -> list[int]:
        return [page.step for page in self.pages if page.kind == "goal"]

    @property
    def predictions(self) -> list[int]:
        return [page.step for page in self.pages if page.kind == "prediction"]

    @property
    def _step_on_canvas(self) -> int:
        """A step with only a text leaves the scenario of the step before it on the canvas."""
        return max((i for i in range(self.page.step + 1) if self.lesson.steps[i].sets_the_canvas), default=0)

    @property
    def scenario(self) -> Scenario:
        return self.work[self._step_on_canvas]

    def keep(self, scenario: Scenario) -> None:
        self.work[self._step_on_canvas] = scenario.selecting(0)

    def put_by(self) -> None:
        """Keeps the answers and the work, and lets go of the rest."""
        self.lesson.put_by()
        self.work = [replace(scenario) for scenario in self.work]  # a copy has none of the caches

    @property
    def is_sealed(self) -> bool:
        """Whether the figures are hidden: on an unanswered prediction, and on the plain texts that lead up to it."""
        for page in self.pages[self.place :]:
            step = self.lesson.steps[page.step]
            if page.kind != "text" or step.chart or step.table.play:
                return page.kind == "prediction" and self.marks[page.step].answer is None
        return False

    @property
    def has_begun(self) -> bool:
        return self.place > 0 or any(mark.answer is not None for mark in self.marks)

    @property
    def is_asking(self) -> bool:
        return self.page.kind == "prediction" and self.marks[self.page.step].answer is None

    def note(self, **facts: bool | str) -> None:
        self.marks[self.page.step] = replace(self.marks[self.page.step], **facts)

    def answer(self, option: int | None) -> None:
        """The first answer stands. None shows the answer without a choice."""
        options = self.step.prediction.options if self.step.prediction else ()
        if self.is_asking and (option is None or option < len(options)):
            self.note(answer="" if option is None else options[option].text)

    def chosen(self, index: int) -> int | None:
        prediction = self.lesson.steps[index].prediction
        texts = [option.text for option in prediction.options] if prediction else []
        return texts.index(answer) if (answer := self.marks[index].answer) and answer in texts else None

    def is_right(self, index: int) -> bool:
        chosen = self.chosen(index)
        return chosen is not None and self.lesson.steps[index].right_options()[chosen]

    def hand_in(self, student: str) -> Scenario:
        """The scenario of the last goal, with the answers and the work on the other goals in its [hand_in] table."""
        own = self.work[max(self.goals, default=0)]
        texts = {i: toml_text(self.work[i].to_dict()) for i in self.goals if self.work[i] != own}
        steps = tuple(replace(mark, scenario=texts.get(i, "")) for i, mark in enumerate(self.marks))
        return replace(own, hand_in=HandIn(student, self.lesson.title, steps))
