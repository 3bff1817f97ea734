"""Exit codes, and the errors that are shown as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    FINE = 0
    PROBLEM_FOUND = 1
    BAD_INPUT = 2
    COULD_NOT_TELL = 3


class CompatError(Exception):
    exit_code = ExitCode.COULD_NOT_TELL


class InputError(CompatError):
    """Something that the user wrote or named is wrong. One problem per line."""

    exit_code = ExitCode.BAD_INPUT


class UnavailableError(CompatError):
    """An index, a download or this machine failed. It says nothing about compatibility."""


def unknown(kind: str, value: str, choices: Iterable[str]) -> str:
    """The message for a name that is not one of `choices`."""
    choices = list(choices)
    close = get_close_matches(value.lower(), choices, n=1)
    hint = f'did you mean "{close[0]}"?' if close else f"choose from {', '.join(choices)}"
    return f'unknown {kind} "{value}"; {hint}'
