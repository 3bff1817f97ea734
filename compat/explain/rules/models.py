"""Diagnoses a model that the installed transformers does not know, or will not load as asked.

The shipped table `model_support` covers every release, so nothing is downloaded.
"""

import re

from compat.advice.fix import Fix
from compat.doctor.transformers_support import IMPLEMENTATIONS
from compat.explain.clues import Clue, Rule, caller_in_words
from compat.explain.model import Diagnosis
from compat.explain.rules import fixes
from compat.facts import model_support, ranges, table
from compat_harness.versions import minor, release

# What follows the model type in the name of one of transformers' classes, in lower case.
_CLASS_ROLE = re.compile(
    r"(vision|text|audio)?(model|for\w+|pretrainedmodel|lmheadmodel|encoder|decoder|transformer)"
)
# The flags by which `model_support` says that a model allows an attention path.
_PATH_OF_FLAG = {"flash": "flash_attention_2", "flex": "flex_attention", "sdpa": "sdpa"}
_CLASS_ATTRIBUTE_OF_FLAG = {
    "flash": "_supports_flash_attn (_supports_flash_attn_2 before 4.54)",
    "flex": "_supports_flex",
    "sdpa": "_supports_sdpa",
}
_USE_EAGER = 'load with attn_implementation="eager"'


def _diagnose_key_error(clue: Clue) -> Diagnosis | None:
    """Diagnose the bare `KeyError` with which early releases report an unknown model type."""
    is_from_lookup = any("configuration_auto" in frame.path for frame in clue.stack)
    # With no traceback to go by, it counts only if the key is a model type.
    if is_from_lookup or (not clue.stack and model_support.releases_with(clue.match["type"])):
        return _diagnose_unknown_type(clue)
    return None


def _diagnose_unknown_type(clue: Clue) -> Diagnosis:
    model_type = clue.match["type"]
    having = model_support.releases_with(model_type)
    if not having:
        return _diagnose_type_in_no_release(model_type)

    first, last, examined = having[0], having[-1], model_support.releases()
    since = f"{minor(first)} or earlier" if first == examined[0] else minor(first)
    if last == examined[-1]:
        specifier = ranges.at_least(first)
        cause = (
            f"The transformers that ran is too old for the model type {model_type}, "
            f"added in {since}."
        )
    else:
        specifier = ranges.between(first, last)
        cause = f"transformers has the model type {model_type} only from {since} to {minor(last)}."

    stated = clue.stated_version("transformers")
    # A development build may be from before the type was merged.
    if stated and "dev" not in stated and minor(stated) in {minor(version) for version in having}:
        cause += f" {fixes.contradiction('transformers', stated)}"
    advice = "Upgrade it in the Python that runs the script, and restart that."
    remedy = fixes.move_into("transformers", specifier, advice)
    return Diagnosis("model-type-unknown", "transformers", "high", cause, remedy)


def _diagnose_type_in_no_release(model_type: str) -> Diagnosis:
    """Diagnose a model type that is either very new, or not part of transformers at all."""
    cause = (
        f"No transformers release up to {model_support.releases()[-1]} has the model type "
        f"{model_type}. The checkpoint needs its own code, a plug-in package or a newer release."
    )
    advice = "Or follow the model's page; trust_remote_code=True runs the code that it ships."
    remedy = fixes.upgrade("transformers", advice)
    return Diagnosis("model-type-unknown", "transformers", "medium", cause, remedy)


def _diagnose_type_registered_twice(clue: Clue) -> Diagnosis | None:
    """Diagnose a package that registers a model type which transformers has since taken in."""
    model_type = clue.match["type"]
    having = model_support.releases_with(model_type)
    if not having:
        return None
    since = minor(having[0])
    caller = caller_in_words(clue.caller_outside("transformers"))
    cause = f"transformers has its own {model_type} from {since}, and {caller} still registers one."
    advice = f"Or upgrade {caller}, or pass exist_ok=True where it registers."
    remedy = fixes.move_into("transformers", ranges.below(since), advice)
    return Diagnosis("registered-twice", "transformers", "high", cause, remedy)


def _diagnose_refused_path(clue: Clue) -> Diagnosis:
    class_name, flag = clue.match["model"], _flag_named_in(clue.match["path"])
    model_type = _model_type_of(class_name)
    if model_type is None:
        return _diagnose_wrapper(clue, class_name, flag)

    allowing = model_support.releases_with(model_type, flag)
    if allowing and _would_upgrade_help(clue, flag, allowing[0]):
        return _diagnose_path_added_later(clue, class_name, flag, allowing[0])
    if allowing:
        where = "in this release, or in the remote code that replaces it"
    else:
        where = "in any release"
    cause = f"{class_name} has no {_PATH_OF_FLAG[flag]} path {where}."
    remedy = Fix(words=f"Instead, {_USE_EAGER}.")
    return Diagnosis("model-refuses-path", "transformers", "high", cause, remedy)


def _flag_named_in(message: str) -> str:
    """Return the flag of the path that a refusal names. sdpa goes by its long name there."""
    for flag in ("flash", "flex"):
        if flag in message.lower():
            return flag
    return "sdpa"


def _model_type_of(class_name: str) -> str | None:
    """Return "qwen2_vl" for `Qwen2VLModel`, or None if the class is not one of transformers'."""
    name = class_name.lower()
    types_by_prefix = {re.sub("[_-]", "", known): known for known in model_support.types()}
    prefixes = [
        prefix
        for prefix in types_by_prefix
        if name.startswith(prefix) and _CLASS_ROLE.fullmatch(name.removeprefix(prefix))
    ]
    return types_by_prefix[max(prefixes, key=len)] if prefixes else None


def _would_upgrade_help(clue: Clue, flag: str, first_allowing: str) -> bool:
    """Say whether the release that refused the path may be older than the first to allow it."""
    allowed_from = release(minor(first_allowing))
    # A release that can refuse a path is no older than the path itself.
    if allowed_from <= release(IMPLEMENTATIONS[_PATH_OF_FLAG[flag]].first_release):
        return False
    stated = clue.stated_version("transformers")
    return not stated or release(minor(stated)) < allowed_from


def _diagnose_path_added_later(
    clue: Clue, class_name: str, flag: str, first_allowing: str
) -> Diagnosis:
    path = _PATH_OF_FLAG[flag]
    cause = f"transformers gives {class_name} the {path} path only from {minor(first_allowing)}."
    advice = f"Or {_USE_EAGER}."
    if any(frame.is_remote_code and frame.function == "__init__" for frame in clue.callers):
        advice += " Remote code of the same name has its own limits."
    remedy = fixes.move_into("transformers", ranges.at_least(first_allowing), advice)
    return Diagnosis("model-refuses-path", "transformers", "high", cause, remedy)


def _diagnose_wrapper(clue: Clue, class_name: str, flag: str) -> Diagnosis:
    """Diagnose someone else's model class, which does not declare the path that it was given."""
    caller = clue.caller_outside("transformers")
    # A constructor that calls into transformers is most likely that of the class itself.
    package = caller.distribution if caller and caller.function == "__init__" else ""
    kind = f"a wrapper or subclass from {package}" if package else "a wrapper or subclass"
    cause = (
        f"{class_name} is not transformers' own class. It is {kind} that takes "
        f"{_PATH_OF_FLAG[flag]} from the config, and declares no support for it. The GPU is not at "
        "fault."
    )
    advice = f"Either {_USE_EAGER}, or set {_CLASS_ATTRIBUTE_OF_FLAG[flag]} = True on {class_name}."
    culprit = package or "transformers"
    return Diagnosis("wrapper-refuses-path", culprit, "high", cause, Fix(words=advice))


def _diagnose_new_rope_scaling(clue: Clue) -> Diagnosis:
    since_by_kind: dict[str, str] = table("models")["rope_types"]
    named = [since for kind, since in since_by_kind.items() if clue.log_mentions(f"'{kind}'")]
    since = named[0] if named else min(since_by_kind.values(), key=release)
    cause = f"The checkpoint's rope_scaling has a form that transformers reads only from {since}."
    advice = "Upgrade; editing the config to get past this check changes the model's output."
    remedy = fixes.move_into("transformers", ranges.at_least(f"{since}.1"), advice)
    return Diagnosis("config-too-new", "transformers", "high", cause, remedy)


RULES = (
    Rule(
        r"'(?P<type>[\w.-]+)' is already used by a Transformers config",
        _diagnose_type_registered_twice,
    ),
    Rule(
        r"has model type [`'\"]?(?P<type>[\w.-]+)[`'\"]? but Transformers does not",
        _diagnose_unknown_type,
    ),
    Rule(r"KeyError: [\"'](?P<type>[\w.-]+)[\"']", _diagnose_key_error),
    Rule(
        r"\b(?P<model>[A-Z]\w+) does not support (?P<path>Flash Attention|an attention "
        r"implementation through torch(?:\.nn\.functional\.scaled|'s flex))",
        _diagnose_refused_path,
    ),
    Rule(
        r"rope_scaling`? must be a dictionary with (?:with )?(?:two|three) fields",
        _diagnose_new_rope_scaling,
    ),
)
