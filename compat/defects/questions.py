"""Turns what a user typed into a question for a ledger: which models, and which releases."""

import os
import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from packaging.version import InvalidVersion, Version

from compat.defects import answers
from compat.defects.answers import Findings, Topic
from compat.defects.ledger import CheckedModel, Ledger, Row
from compat.errors import ExitCode, InputError
from compat.facts import defects, models
from compat.machine import model_config
from compat_harness.models import recipes
from compat_harness.models.families import CONFIG, spellings

LATEST = "latest"
_BEFORE_A_VERSION = re.compile(r"^(transformers)?[ =v]*")


class Verdict(str, Enum):
    """An answer in one word."""

    WRONG = "wrong"  # a traced fault is there, or the move breaks or changes something
    UNTRACED = "untraced"  # a check is red, and may itself be the cause
    CLEAN = "clean"
    NOT_CHECKED = "not-checked"

    @property
    def exit_code(self) -> ExitCode:
        """Return the exit code that goes with the verdict."""
        if self is Verdict.WRONG:
            return ExitCode.PROBLEM_FOUND
        return ExitCode.FINE if self is Verdict.CLEAN else ExitCode.COULD_NOT_TELL


@dataclass(frozen=True)
class Question:
    """Some models of a ledger, in no release (which means all), in one, or across a move."""

    ledger: Ledger
    name: str  # what the user called the model; empty for every model
    models: list[CheckedModel]
    releases: list[str]  # any of them may be one that the ledger lacks

    @property
    def nearest_clean(self) -> list[tuple[Row, str | None]]:
        """Return each row that has a fault in the one release asked, with where it has none."""
        return [
            (row, answers.nearest_clean(self.ledger, row, position))
            for position in (self.positions if len(self.releases) == 1 else ())
            for model in self.models
            for row in model.rows
            if any(position in fault.releases for fault in row.faults)
        ]

    @property
    def positions(self) -> list[int]:
        """Return the positions of those of the releases that the ledger has."""
        known = self.ledger.releases
        return [known.index(release) for release in self.releases if release in known]

    @cached_property
    def compared(self) -> list[CheckedModel]:
        """Return the models of which some check ran in each of the releases."""
        if len(self.positions) < len(self.releases):
            return []
        return [
            model
            for model in self.models
            if model.ran_in and model.ran_in.issuperset(self.positions)
        ]

    @cached_property
    def findings(self) -> Findings:
        """Return all that the ledger has to say."""
        if len(self.positions) < len(self.releases):
            return {}
        if not self.releases:
            return answers.through_releases(self.ledger, self.models)
        if len(self.releases) == 1:
            return answers.in_release(self.ledger, self.models, *self.positions)
        return answers.between(self.ledger, self.models, *self.positions)

    @cached_property
    def verdict(self) -> Verdict:
        """Return the answer in one word."""
        if not self.compared:
            return Verdict.NOT_CHECKED
        found = self.findings
        if len(self.releases) < 2:
            if Topic.WRONG in found or Topic.SHARED in found:
                return Verdict.WRONG
            return Verdict.UNTRACED if Topic.UNTRACED in found else Verdict.CLEAN
        changes = set(found.get(Topic.CHANGES, ())) - {answers.NOW_OFFERED}
        if changes or any(cause.is_traced for cause in found.get(Topic.BREAKS, ())):
            return Verdict.WRONG
        is_in_doubt = Topic.BREAKS in found or Topic.ONLY_AFTER in found
        return Verdict.UNTRACED if is_in_doubt else Verdict.CLEAN


def ask(ledger: Ledger, name: str | None, releases: list[str]) -> Question:
    """Return the question, or raise `InputError` if the model or a release is none."""
    versions = [_release_named(ledger, text) for text in releases]
    if name is None:
        return Question(ledger, "", ledger.models, versions)
    is_folder = os.access(Path(os.path.expanduser(name), CONFIG), os.F_OK)
    named = [] if is_folder else _models_named(ledger, name)
    if named:
        return Question(ledger, name.strip(), named, versions)
    try:
        real = model_config.load(name)
    except InputError as error:  # which is worded for the doctor's option
        raise InputError(str(error).replace("--model", "MODEL")) from error
    label = name.strip() if recipes.listed_type(name.strip()) else f"{name} ({real.model_types[0]})"
    return Question(ledger, label, _models_like(ledger, real), versions)


def _release_named(ledger: Ledger, text: str) -> str:
    """Return a release as the ledger spells it, if it has it: "v4.57" is "4.57.0"."""
    bare = _BEFORE_A_VERSION.sub("", text.strip().lower())
    if bare == LATEST:
        return ledger.releases[-1]
    try:
        version = Version(bare)
    except InvalidVersion:
        raise InputError(f'"{text}" is no release; give one such as 4.57.6, or {LATEST}') from None
    return next((known for known in ledger.releases if Version(known) == version), bare)


def _models_named(ledger: Ledger, name: str) -> list[CheckedModel]:
    return [model for model in ledger.models if _plain(name) in names_of(model)]


def names_of(model: CheckedModel) -> set[str]:
    """Return what a user may type for a model: its family or its type, or `type:` and its type."""
    return {_plain(name) for name in (*spellings(model.family), model.model_type) if name}


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _models_like(ledger: Ledger, real: models.Model) -> list[CheckedModel]:
    """Return the models that stand for a checkpoint, less the faults of features that it lacks."""
    names = set(defects.names_of(real))
    unmet = {
        number
        for number, cause in enumerate(ledger.causes)
        if not (real.features | real.traits).issuperset(cause.features)
    }
    alike = []
    for model in ledger.models:
        if not names.isdisjoint(spellings(model.family)):
            rows = [
                replace(row, faults=[fault for fault in row.faults if fault.cause not in unmet])
                for row in model.rows
            ]
            alike.append(replace(model, rows=rows))
    return alike
