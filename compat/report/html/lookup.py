"""Works out every answer that the page's form can be asked for. Its script only picks one.

There are too many moves for each to be put in words. So a model has a list of effects, each with
the releases from and to which it holds, and the script keeps those that fit.
"""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from compat.defects import answers, questions
from compat.defects.answers import Effect
from compat.defects.ledger import CheckedModel, Ledger
from compat.defects.questions import Question
from compat.report.html.packing import Values
from compat.report.text import defects
from compat.report.text.defects import Item, Line
from compat.report.text.wording import counted

# These stand for what was typed, so that the answers for many models and releases are equal.
_NAME, _RELEASE = "\x01", "\x02"


def data_of(ledger: Ledger, values: Values) -> dict[str, Any]:
    """Return the JSON for `lookup.js`."""
    writer = _Writer(ledger, values)
    numbers_by_name: dict[str, list[int]] = {"": list(range(len(ledger.models)))}
    for number, model in enumerate(ledger.models):
        for name in sorted(questions.names_of(model)):
            numbers_by_name.setdefault(name, []).append(number)
    subjects: dict[tuple[object, ...], int] = {}
    for name, numbers in numbers_by_name.items():
        if (bool(name), *numbers) not in subjects:
            subjects[(bool(name), *numbers)] = writer.subject(numbers, _NAME if name else "")
    return {
        "subjects": [[name, subjects[(bool(name), *n)]] for name, n in numbers_by_name.items()],
        "effects": [writer.effects_of(model) for model in ledger.models],
        "ranIn": [values.set_of(model.ran_in) for model in ledger.models],
        "headings": [[topic.value, heading] for topic, heading in defects.HEADINGS.items()],
        "words": {
            "move": defects.MOVE,
            "howManyChange": defects.HOW_MANY_CHANGE,
            "otherOutputs": values.number_of(astuple(answers.OTHER_OUTPUTS)),
            "notInBoth": defects.NOT_IN_BOTH,
            "notInResults": defects.NOT_IN_RESULTS,
            "faults": [counted(count, "fault") for count in range(len(ledger.causes) + 1)],
            "models": [counted(count, "model") for count in range(len(ledger.models) + 1)],
        },
    }


class _Writer:
    """Stores the parts of answers in the forms that `lookup.js` names."""

    def __init__(self, ledger: Ledger, values: Values) -> None:
        self._ledger = ledger
        self._values = values
        rows = [row for model in ledger.models for row in model.rows]
        self._row_numbers = {id(row): number for number, row in enumerate(rows)}

    def subject(self, numbers: Sequence[int], name: str) -> int:
        """Store the answers about some models: in all releases, and in each."""
        ledger, models = self._ledger, [self._ledger.models[number] for number in numbers]
        in_each = (
            (position, self._answer(Question(ledger, name, models, [release]), release))
            for position, release in enumerate(ledger.releases)
        )
        in_all = self._answer(Question(ledger, name, models, []), _RELEASE)
        return self._values.number_of([numbers, in_all, self._values.by_release(in_each)])

    def effects_of(self, model: CheckedModel) -> list[list[Any]]:
        """Return what moves do to a model."""
        effects = answers.effects(self._ledger, model, range(len(self._ledger.releases)))
        return [self._effect(effect) for effect in effects]

    def line(self, line: Line, release: str = _RELEASE) -> int:
        """Store a line. `release` is taken out of it."""
        place = line.place
        link = place and [self._row_numbers[id(place.row)], place.fault and place.fault.releases[0]]
        head = line.head.replace(release, _RELEASE)
        return self._values.number_of([head, line.names, line.tail, line.names_are_models, link])

    def _answer(self, question: Question, release: str) -> list[Any]:
        sections = [
            [heading.replace(release, _RELEASE), [self._item(item, release) for item in items]]
            for heading, items in defects.sections_of(question)
        ]
        headline = defects.headline_of(question).replace(release, _RELEASE)
        return [self._values.number_of(part) for part in (headline, *sections)]

    def _item(self, item: Item, release: str) -> int:
        title = self.line(item.title) if item.mark else self.line(item.title, release)
        lines = [self.line(line) for line in item.lines]
        return self._values.number_of([title, lines, item.mark, item.is_emulated])

    def _effect(self, effect: Effect) -> list[Any]:
        place = effect.place
        shown = [
            effect.topic.value,
            self._values.number_of(astuple(effect.cause)),  # two causes can share a title
            self.line(defects.title_of(effect.cause, effect.topic)),
            effect.cause.mark,
            place.row.is_emulated,
        ]
        return [
            self._values.set_of(effect.before),
            self._values.set_of(effect.after),
            self._values.number_of(shown),
            *(self.line(defects.line_of(place, in_full=in_full)) for in_full in (False, True)),
        ]
