"""Reads which packages a Dockerfile installs, from its base image's name and its pip commands.

Nothing is pulled or run. Only the last stage counts, with the stages that it starts from. A later
command that names a package with a version or a range replaces what an earlier one said of it.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from compat.errors import InputError
from compat.requirements.model import Declaration, Dependency
from compat.requirements.requirements_txt import RequirementsReader
from compat.requirements.target import Target

_FROM = re.compile(r"^\s*FROM\s+(?:--\S+\s+)?\S+(?:\s+AS\s+\S+)?\s*$", re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(r"^\s*#.*\n?", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"""<<-?["']?(\w+)["']?.*\n((?:.*\n)*?)\s*\1$""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_INSTALL = re.compile(r"\bpip[\d.]*\s+(?:--?\S+\s+)*install\s+(.*)")
_OTHER_INSTALLER = re.compile(r"\b((?:conda|mamba|micromamba|poetry) (?:install|env)|uv sync)\b")
_OPTIONS_WITH_A_VALUE = {
    "-r", "--requirement", "-c", "--constraint", "-i", "--index-url", "--extra-index-url",
    "--index", "-f", "--find-links", "-e", "--editable", "--torch-backend", "--python", "-t",
    "--target", "--timeout", "--default-timeout", "--retries", "--trusted-host", "--cache-dir",
    "--index-strategy", "--no-binary", "--only-binary", "-C", "--config-settings", "--prefix",
}  # fmt: skip
_PYTORCH_IMAGE = re.compile(r"pytorch/pytorch:([\d.]+)-cuda(\d+)\.(\d+)")
_SERVER_IMAGE = re.compile(r"(vllm|sglang)(?:-openai)?:v(\d[\d.]*(?:post\d)?)$")
_PYTHON_IN_IMAGE = re.compile(r"(?:^|/)python:(3\.\d+)")
_PYTHON_OF_UBUNTU = {"20.04": "3.8", "22.04": "3.10", "24.04": "3.12"}
_IMAGE_WITHOUT_TORCH = re.compile(r"(?:^|/)(python|cuda|ubuntu|debian|uv)(?::|$)")


@dataclass
class _BuildStage:
    """What one stage of the build has installed so far."""

    image: str
    entries: dict[str, Dependency] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # whatever else may have brought packages


def is_dockerfile(text: str) -> bool:
    """Say whether a text starts a build stage, as only a Dockerfile does."""
    return bool(_FROM.search(text)) and bool(re.search(r"^\s*(FROM|RUN)\s", text, re.MULTILINE))


def parse(path: Path, text: str, read_text: Callable[[Path], str]) -> Declaration:
    """Return what the image will hold. `read_text` gives any file of requirements beside it."""
    variables: dict[str, str] = {}
    stages: dict[str, _BuildStage] = {}
    stage = _BuildStage("")
    for instruction, rest in _instructions(text):
        rest = _VARIABLE.sub(lambda use: variables.get(use[1] or use[3]) or use[2] or use[0], rest)
        if instruction in ("ARG", "ENV"):
            variables.update(_assignments(rest))
        elif instruction == "FROM":
            image, *naming = [word for word in rest.split() if not word.startswith("--")] or [""]
            earlier = stages.get(image.lower()) or _stage_of_image(image)
            stage = _BuildStage(earlier.image, dict(earlier.entries), list(earlier.unread))
            stages[naming[-1].lower() if naming else ""] = stage
        elif instruction == "RUN":
            for command in re.split(r"&&|\|\|?|;(?=\s|$)|\n", rest):
                _run(command, stage, path.parent, read_text)
    entries = tuple(stage.entries.values())
    return Declaration(str(path), _target_of(stage.image), entries, unread=tuple(stage.unread))


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    """Yield each instruction's name and the rest of it, with continued lines joined."""
    text = re.sub(r"\\[ \t]*\n", " ", _COMMENT.sub("", text.replace("\r\n", "\n")))
    text = _HERE_DOCUMENT.sub(lambda script: script[2].replace("\n", " && "), text)
    for line in text.splitlines():
        name, *rest = line.split(maxsplit=1) or [""]
        yield name.upper(), "".join(rest)


def _assignments(text: str) -> dict[str, str]:
    words = _words(text)
    if len(words) > 1 and "=" not in words[0]:  # the old form of ENV
        return {words[0]: " ".join(words[1:])}
    return dict(word.split("=", 1) for word in words if "=" in word)


def _words(text: str) -> list[str]:
    with suppress(ValueError):  # a quote that is not closed
        return shlex.split(text)
    return text.split()


def _stage_of_image(image: str) -> _BuildStage:
    if match := _PYTORCH_IMAGE.search(image):
        torch = Dependency("torch", f"=={match[1]}", build=f"cu{match[2]}{match[3]}")
        return _BuildStage(image, {"torch": torch})
    if match := _SERVER_IMAGE.search(image):
        return _BuildStage(image, {match[1]: Dependency(match[1], f"=={match[2]}")})
    return _BuildStage(
        image, unread=[] if _IMAGE_WITHOUT_TORCH.search(image) else [f"the image {image}"]
    )


def _target_of(image: str) -> Target:
    python = _PYTHON_IN_IMAGE.search(image)
    if python:
        return Target(python[1])
    of_ubuntu = [version for ubuntu, version in _PYTHON_OF_UBUNTU.items() if ubuntu in image]
    return Target(of_ubuntu[0] if of_ubuntu else "3.11")


def _run(command: str, stage: _BuildStage, folder: Path, read_text: Callable[[Path], str]) -> None:
    if other := _OTHER_INSTALLER.search(command):
        stage.unread.append(f"what {other[1]} brings")
    install = _INSTALL.search(command)
    if install is None:
        return
    reader = RequirementsReader(_target_of(stage.image), read_text)
    for line in _as_requirement_lines(_words(install[1]), folder):
        try:
            reader.add(line, folder)
        except (ValueError, InputError):  # a variable with no value, or a file that is not here
            stage.unread.append(line)
    for entry in reader.declaration("").installed:
        earlier = stage.entries.get(entry.name)
        if earlier is None or entry.specifier:
            is_same = earlier is not None and earlier.specifier == entry.specifier
            stage.entries[entry.name] = earlier if earlier and is_same else entry
        elif entry.build and not earlier.version:
            stage.entries[entry.name] = replace(earlier, build=entry.build)


def _as_requirement_lines(words: list[str], folder: Path) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        if word not in _OPTIONS_WITH_A_VALUE:
            yield word
            continue
        value = next(remaining, "")
        # The file was copied into the image, most often from beside the Dockerfile.
        is_file = word in ("-r", "--requirement", "-c", "--constraint")
        if is_file and (value.startswith("/") or not (folder / value).is_file()):
            value = Path(value).name
        yield f"{word} {value}"
