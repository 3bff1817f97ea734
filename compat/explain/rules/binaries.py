"""Diagnoses a compiled module that will not load, or that does not fit the code which calls it."""

import re
from dataclasses import replace

from compat.advice.fix import Fix
from compat.explain.clues import Clue, Rule, caller_in_words
from compat.explain.model import Diagnosis
from compat.explain.rules import cuda_libraries, extensions

_LONGEST_PATH = 400  # characters
_TORCH_LIBRARY = re.compile(r"lib(c10|torch|shm)(_\w+)?\.so")
# In a mangled C++ name, "Ss" is the std::string of the ABI from before C++11.
_OLD_ABI_STRING = re.compile(r"E(?:RK)?Ss|Ss$")
# A call into flash-attn's compiled module, such as `flash_attn_cuda.varlen_fwd(`.
_FLASH_KERNEL_CALL = re.compile(r"\.(?:varlen_)?[fb]wd\w*\(")


def _diagnose_undefined_symbol(clue: Clue) -> Diagnosis:
    symbol = clue.match["symbol"]
    if symbol.startswith("iJIT_"):
        cause = "This conda build of torch needs a symbol that MKL 2024.1 removed."
        remedy = Fix(shell_command='conda install "mkl<2024.1"', words="Or install torch with pip.")
        return Diagnosis("abi-mismatch", "mkl", "high", cause, remedy)

    package = extensions.failing_package(clue, _path_before_match(clue))
    is_cuda_symbol = cuda_libraries.is_cuda_symbol(symbol)
    if package == "torch" or is_cuda_symbol:
        mixed = cuda_libraries.diagnose_mixed_libraries(clue, symbol)
        # For any other symbol, torch may have been no more than a guess.
        return mixed if is_cuda_symbol else replace(mixed, confidence="medium")
    torch = clue.stated_version("torch") or "the installed one"
    cause = f"{package} was built against another torch than {torch}{_abi_difference(symbol)}."
    return Diagnosis("abi-mismatch", package, "high", cause, extensions.rebuild(clue, package))


def _path_before_match(clue: Clue) -> str:
    """Return the path in a message of the form "PATH: undefined symbol: NAME"."""
    start = clue.match.start()
    words = clue.log.flat[max(start - _LONGEST_PATH, 0) : start].rstrip(": ").split()
    return words[-1] if words else ""


def _abi_difference(symbol: str) -> str:
    """Return the end of a sentence that says what a mangled name tells about the C++ ABI."""
    if "cxx11" in symbol:
        return ": it uses the C++11 ABI (cxx11abiTRUE), which most torch builds before 2.7 lack"
    if _OLD_ABI_STRING.search(symbol):
        return ": it uses the old C++ ABI, and torch has the C++11 one (cxx11abiTRUE) from 2.7"
    return ", and torch's C++ ABI changes between releases"


def _diagnose_dll_failure(clue: Clue) -> Diagnosis:
    """Diagnose a failed load on Windows, which does not say what was missing."""
    module = clue.match["module"]
    # Many packages have a module named `_C`, so a private name does not identify one.
    package = extensions.failing_package(clue, "" if module.startswith("_") else module)
    return Diagnosis(
        code="abi-mismatch",
        culprit=package,
        confidence="medium",
        cause=f"{package}'s compiled module was built for another torch, CUDA or Python.",
        remedy=Fix(words=f"Reinstall a {package} wheel that matches all three, or uninstall it."),
    )


def _diagnose_old_system_library(clue: Clue) -> Diagnosis:
    package = extensions.failing_package(clue, clue.match["path"] or "")
    needed = clue.match["needed"]
    if needed.startswith("GLIBC_"):
        return _diagnose_old_glibc(clue, package, needed.removeprefix("GLIBC_"))
    return Diagnosis(
        code="libstdcxx-too-old",
        culprit=package,
        confidence="high",
        cause=f"{package} needs a newer libstdc++ ({needed}) than the one that was loaded.",
        remedy=Fix(
            shell_command="conda install -c conda-forge libstdcxx-ng",
            words=(
                "Outside conda, update the system's libstdc++, or rebuild the package from source."
            ),
        ),
    )


def _diagnose_old_glibc(clue: Clue, package: str, glibc: str) -> Diagnosis:
    """Diagnose a wheel that needs a newer glibc, which only a newer Linux has."""
    cause = f"This {package} wheel was built on a newer Linux, and needs glibc {glibc}."
    if package == "flash-attn":
        advice = "That rebuilds it from source. Or use an older wheel, or a newer Linux."
        remedy = replace(extensions.rebuild(clue, package), words=advice)
    else:
        # Reinstalling any other package would fetch the same wheel again.
        remedy = Fix(words="Use an older wheel, build it from source, or move to a newer Linux.")
    return Diagnosis("glibc-too-old", package, "high", cause, remedy)


def _diagnose_absent_library(clue: Clue) -> Diagnosis | None:
    """Diagnose a shared library of torch's or of NVIDIA's that the loader cannot find."""
    library = clue.match["library"]
    package = extensions.failing_package(clue)
    if not _TORCH_LIBRARY.match(library):
        return cuda_libraries.diagnose_absent_library(clue, library, package)
    cause = f"{package} needs {library}: it was built for another torch, or loaded before torch."
    return Diagnosis("abi-mismatch", package, "medium", cause, extensions.rebuild(clue, package))


def _diagnose_changed_kernel_interface(clue: Clue) -> Diagnosis | None:
    """Diagnose a call into flash-attn's compiled module with the wrong arguments or results."""
    if not clue.stack or not _FLASH_KERNEL_CALL.search(clue.stack[-1].code):
        return None
    if clue.stack[-1].import_name == "flash_attn":
        cause = "flash-attn's compiled module and its Python files are from different releases."
        remedy = Fix(
            requirements=("flash-attn",),
            arguments=extensions.FLASH_ATTN_REINSTALL,
            words="That reinstalls both.",
        )
    else:
        caller = caller_in_words(clue.innermost_caller)
        cause = (
            f"flash-attn's compiled module takes and returns other values than {caller} expects. "
            "Its interface changes between releases."
        )
        remedy = Fix(words=f"Install the flash-attn that {caller} pins, or upgrade {caller}.")
    return Diagnosis("extension-stale", "flash-attn", "high", cause, remedy)


RULES = (
    Rule(
        r"values to unpack|wd\(\): incompatible function arguments",
        _diagnose_changed_kernel_interface,
    ),
    Rule(r"undefined symbol:? (?P<symbol>\w+)", _diagnose_undefined_symbol, counts_as_warning=True),
    Rule(r"DLL load failed while importing (?P<module>\w+)", _diagnose_dll_failure),
    Rule(
        r"version [`']?(?P<needed>(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)['`]? not found"
        r"(?: \(required by (?P<path>[^\s)]+))?",
        _diagnose_old_system_library,
    ),
    Rule(
        r"(?P<library>lib[\w+-]{1,60}\.so[\d.]{0,12}): cannot open shared object",
        _diagnose_absent_library,
    ),
)
