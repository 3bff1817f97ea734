"""Holds all that `compat explain` found out about one log, and the verdict that follows from it."""

from dataclasses import dataclass

from compat.errors import ExitCode
from compat.explain.model import Diagnosis, LogVerdict
from compat.machine.packages import is_ml
from compat.machine.snapshot import Snapshot


@dataclass(frozen=True)
class Explanation:
    """The diagnoses of one log, with what they rest on."""

    diagnoses: tuple[Diagnosis, ...]  # the likeliest first
    exception: str | None  # the first line of the failure that matters most
    snapshot: Snapshot  # the versions and the GPU that were assumed
    notes: tuple[str, ...]  # caveats, as sentences
    is_partial: bool  # release history was needed, and could not be had
    tried: tuple[str, ...] = ()  # what was looked into and led nowhere, as sentences
    withheld: tuple[str, ...] = ()  # the packages that the index was not asked about
    has_traceback: bool = False

    @property
    def verdict(self) -> LogVerdict:
        """Return the answer for the whole log. A mere lead settles nothing."""
        if not self.diagnoses or self.diagnoses[0].confidence == "low":
            return LogVerdict.UNKNOWN
        if self.diagnoses[0].is_incompatibility:
            return LogVerdict.INCOMPATIBLE
        return LogVerdict.NOT_COMPATIBILITY

    @property
    def relevant_versions(self) -> dict[str, str]:
        """Return the versions of machine-learning packages, and of any that is blamed."""
        blamed = {diagnosis.culprit for diagnosis in self.diagnoses}
        return {
            name: version
            for name, version in self.snapshot.packages.items()
            if name in blamed or (is_ml(name) and "nvidia" not in name)
        }

    @property
    def exit_code(self) -> ExitCode:
        if any(diagnosis.is_incompatibility for diagnosis in self.diagnoses):
            return ExitCode.PROBLEM_FOUND
        if self.is_partial and not self.diagnoses:
            return ExitCode.COULD_NOT_TELL
        return ExitCode.FINE
