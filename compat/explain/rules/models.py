"""Rules for a model that this transformers does not know, or refuses an attention path."""

import re

from compat.doctor.library import IMPLEMENTATIONS
from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import Diagnosis, install
from compat.explain.rules import drift
from compat.facts import model_support, table
from compat_harness.versions import minor, release

_ROLE = re.compile(
    r"(vision|text|audio)?(model|for\w+|pretrainedmodel|lmheadmodel|encoder|decoder|transformer)"
)
_PATHS = {"flash": "flash_attention_2", "sdpa": "sdpa", "flex": "flex_attention"}


def _first_release(model_type: str, flag: str = "known") -> str | None:
    found = (
        v
        for v in model_support.releases()
        if getattr(model_support.support(model_type, v), flag, None)
    )
    return next(found, None)


def _unknown_type(clue: Clue) -> Diagnosis | None:
    name, stated = clue.match["type"], clue.snapshot.packages.get("transformers")
    first, oldest = _first_release(name), model_support.releases()[0]
    is_lookup = any("configuration_auto" in each.path for each in clue.stack)
    if clue.match[0].startswith("KeyError") and not (is_lookup or (first and not clue.stack)):
        return None
    if first is None:
        cause = (
            f"No transformers release up to {model_support.releases()[-1]} has the model type "
            f"{name}. The checkpoint needs its own code, a plug-in package or a newer release."
        )
        advice = "Or follow the model's page; trust_remote_code=True runs the code that it ships."
        command = "pip install --upgrade transformers"
        return Diagnosis("model-type-unknown", "transformers", "medium", cause, advice, command)
    since = minor(first) + " or earlier" * (first == oldest)
    cause = f"The transformers that ran is too old for the model type {name}, added in {since}."
    has_it = [
        v for v in model_support.releases() if (s := model_support.support(name, v)) and s.known
    ]
    wanted = f">={first}"
    if has_it[-1] != model_support.releases()[-1]:
        cause = f"transformers has the model type {name} only from {since} to {minor(has_it[-1])}."
        wanted += f",<={has_it[-1]}"
    if stated and "dev" not in stated and minor(stated) in map(minor, has_it):
        cause += drift.contradiction("transformers", stated)
    advice = "Upgrade it in the Python that runs the script, and restart that."
    command = install(f"transformers{wanted}")
    return Diagnosis("model-type-unknown", "transformers", "high", cause, advice, command)


def _registered_twice(clue: Clue) -> Diagnosis | None:
    name, caller = clue.match["type"], clue.caller(besides="transformers")
    if not (first := _first_release(name)):
        return None
    cause = (
        f"transformers has its own {name} from {minor(first)}, and {caller} still registers one."
    )
    advice = f"Or upgrade {caller}, or pass exist_ok=True where it registers."
    command = install(f"transformers<{minor(first)}")
    return Diagnosis("registered-twice", "transformers", "high", cause, advice, command)


def _type_of(class_name: str) -> str | None:
    lowered = class_name.lower()
    stems = {each.replace("_", "").replace("-", ""): each for each in model_support.types()}
    fitting = [s for s in stems if lowered.startswith(s) and _ROLE.fullmatch(lowered[len(s) :])]
    return stems[max(fitting, key=len)] if fitting else None


def _refused_path(clue: Clue) -> Diagnosis:
    name, text = clue.match["model"], clue.match["path"].lower()
    flag = "flash" if "flash" in text else "flex" if "flex" in text else "sdpa"
    path, model_type = _PATHS[flag], _type_of(name)
    eager = 'load with attn_implementation="eager"'
    is_remote = any(each.is_remote_code and each.function == "__init__" for each in clue.callers)
    maker = next((each for each in clue.callers if each.top != "transformers"), None)
    if model_type is None:
        wrapper = distribution_of(maker.top) if maker and maker.function == "__init__" else ""
        cause = (
            f"{name} is not transformers' own class. It is a wrapper or subclass"
            f"{f' from {wrapper}' * bool(wrapper)} that takes {path} from the config, and declares "
            "no support for it. The GPU is not at fault."
        )
        flags = {"flash": "_supports_flash_attn (_supports_flash_attn_2 before 4.54)"}
        advice = f"Either {eager}, or set {flags.get(flag, f'_supports_{flag}')} = True on {name}."
        return Diagnosis("wrapper-refuses-path", wrapper or "transformers", "high", cause, advice)
    first, stated = _first_release(model_type, flag), clue.snapshot.packages.get("transformers")
    # A release that can refuse a path is no older than the path itself.
    came_later = first and release(first)[:2] > release(IMPLEMENTATIONS[path][1])
    if first and came_later and not (stated and release(stated)[:2] >= release(first)[:2]):
        cause = f"transformers gives {name} the {path} path only from {minor(first)}."
        advice = f"Or {eager}." + " Remote code of the same name has its own limits." * is_remote
        command = install(f"transformers>={first}")
        return Diagnosis("model-refuses-path", "transformers", "high", cause, advice, command)
    where = "in this release, or in the remote code that replaces it" if first else "in any release"
    cause = f"{name} has no {path} path {where}."
    return Diagnosis("model-refuses-path", "transformers", "high", cause, f"Instead, {eager}.")


def _rope_scaling(clue: Clue) -> Diagnosis:
    kinds = table("models")["rope_types"]
    since = next((v for kind, v in kinds.items() if clue.says(f"'{kind}'")), min(kinds.values()))
    cause = f"The checkpoint's rope_scaling has a form that transformers reads only from {since}."
    advice = "Upgrade; editing the config to get past this check changes the model's output."
    command = install(f"transformers>={since}.1")
    return Diagnosis("config-too-new", "transformers", "high", cause, advice, command)


RULES = (
    Rule(r"'(?P<type>[\w.-]+)' is already used by a Transformers config", _registered_twice),
    Rule(
        r"has model type [`'\"]?(?P<type>[\w.-]+)[`'\"]? but Transformers does not", _unknown_type
    ),
    Rule(r"KeyError: [\"'](?P<type>[\w.-]+)[\"']", _unknown_type),
    Rule(
        r"\b(?P<model>[A-Z]\w+) does not support (?P<path>Flash Attention|an attention "
        r"implementation through torch(?:\.nn\.functional\.scaled|'s flex))",
        _refused_path,
    ),
    Rule(r"rope_scaling`? must be a dictionary with (?:with )?(?:two|three) fields", _rope_scaling),
)
