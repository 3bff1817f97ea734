"""Rules for a compiled module that will not load."""

import re

from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import Diagnosis
from compat_harness.versions import public, release

_REINSTALL = (
    "pip install --force-reinstall --no-deps --no-build-isolation --no-cache-dir flash-attn"
)
_TORCH_LIBRARY = re.compile(r"lib(c10|torch|shm)(_\w+)?\.so")


def _package(clue: Clue, path: str = "") -> str:
    """That of the file, or else of the innermost frame."""
    inside = re.search(r"-packages/(?:[^/]+\.egg/)?(\w+)", path.replace("\\", "/"))
    stem = inside[1] if inside else re.split(r"[/\\]", path)[-1].partition(".")[0]
    if inside or (re.fullmatch(r"[a-zA-Z]\w+", stem, re.ASCII) and not stem.startswith("lib")):
        return distribution_of(stem)
    if frame := next((each for each in clue.callers if each.top), None):
        imported = re.search(r"(?:import|from) (flash_attn)", frame.code)
        return distribution_of(imported[1] if imported else frame.top)
    return "flash-attn" if clue.says("flash.att") else "torch"


def _rebuild(clue: Clue, package: str) -> str:
    version = clue.snapshot.packages.get(package)
    pin = f"=={public(version)}" if version else ""
    if package != "flash-attn":
        return f"pip install --force-reinstall --no-cache-dir {package}"
    return f"FLASH_ATTENTION_FORCE_BUILD=TRUE {_REINSTALL}{pin}"


def _advice(package: str) -> str:
    if package == "flash-attn":
        return (
            "That rebuilds it from source, which needs nvcc. Or reinstall a prebuilt wheel whose "
            "name matches this torch, CUDA and cxx11abi; or uninstall it, and use sdpa."
        )
    return (
        f"Reinstall the {package} that is built for this torch and CUDA, or rebuild it from source."
    )


def _undefined_symbol(clue: Clue) -> Diagnosis:
    symbol = clue.match["symbol"]
    before = clue.log.flat[max(clue.match.start() - 400, 0) : clue.match.start()]
    package = _package(clue, "".join(before.rstrip(": ").split()[-1:]))
    if symbol.startswith("iJIT_"):
        cause = "This conda build of torch needs a symbol that MKL 2024.1 removed."
        advice = "Or install torch with pip."
        return Diagnosis("abi-mismatch", "mkl", "high", cause, advice, 'conda install "mkl<2024.1"')
    if package == "torch" or re.match("nccl|__nvJitLink|cublas|cudnn|cupti", symbol):
        cause = (
            f"torch loaded another copy of a CUDA library than its own, and that lacks {symbol}. "
            "Either LD_LIBRARY_PATH leads to a system toolkit, or an nvidia-* package was replaced."
        )
        advice = "If it persists: pip install --force-reinstall torch"
        return Diagnosis(
            "cuda-library-mixed", "torch", "high", cause, advice, "unset LD_LIBRARY_PATH"
        )
    torch = clue.snapshot.packages.get("torch")
    cause = f"{package} was built against another torch than {torch or 'the installed one'}"
    if "cxx11" in symbol:
        cause += ": it uses the C++11 ABI (cxx11abiTRUE), which most torch builds before 2.7 lack"
    elif re.search(r"E(?:RK)?Ss|Ss$", symbol):
        cause += ": it uses the old C++ ABI, and torch has the C++11 one (cxx11abiTRUE) from 2.7"
    else:
        cause += ", and torch's C++ ABI changes between releases"
    return Diagnosis(
        "abi-mismatch", package, "high", f"{cause}.", _advice(package), _rebuild(clue, package)
    )


def _dll(clue: Clue) -> Diagnosis:
    module = clue.match["module"]
    package = _package(clue, "" if module.startswith("_") else module)
    cause = f"{package}'s compiled module was built for another torch, CUDA or Python."
    advice = f"Reinstall a {package} wheel that matches all three, or uninstall it."
    return Diagnosis("abi-mismatch", package, "medium", cause, advice)


def _system_library(clue: Clue) -> Diagnosis:
    package, needed = _package(clue, clue.match["path"] or ""), clue.match["needed"]
    if not needed.startswith("GLIBC_"):
        cause = f"{package} needs a newer libstdc++ ({needed}) than the one that was loaded."
        advice = "Outside conda, update the system's libstdc++, or rebuild the package from source."
        command = "conda install -c conda-forge libstdcxx-ng"
        return Diagnosis("libstdcxx-too-old", package, "high", cause, advice, command)
    cause = f"This {package} wheel was built on a newer Linux, and needs glibc {needed[6:]}."
    advice = "That rebuilds it from source. Or use an older wheel, or a newer Linux."
    if package != "flash-attn":
        advice = "Use an older wheel, build it from source, or move to a newer Linux."
        return Diagnosis("glibc-too-old", package, "high", cause, advice)
    return Diagnosis("glibc-too-old", package, "high", cause, advice, _rebuild(clue, package))


def _absent_library(clue: Clue) -> Diagnosis | None:
    library, package = clue.match["library"], _package(clue)
    if re.match(r"lib(cuda|nvidia-ml)\.so", library):
        cause = f"{library} comes with the NVIDIA driver, which this process cannot see."
        advice = "Install the driver, or start the container with --gpus all."
        return Diagnosis("driver-missing", "driver", "high", cause, advice)
    if _TORCH_LIBRARY.match(library):
        cause = (
            f"{package} needs {library}: it was built for another torch, or loaded before torch."
        )
        return Diagnosis(
            "abi-mismatch", package, "medium", cause, _advice(package), _rebuild(clue, package)
        )
    if not re.match("lib(cu|nv|nccl)", library):
        return None
    if package == "torch" and not any(each.top for each in clue.callers):
        cause = f"A compiled package needs {library}, which the installed torch does not bring."
        advice = "The traceback's last import names it. Reinstall it, built for torch's CUDA."
        if major := re.match(r"libcudart\.so\.(\d+)", library):
            cause += f" It is built for CUDA {major[1]}."
        return Diagnosis("cuda-mismatch", "torch", "medium", cause, advice)
    if package == "torch":
        cause = f"torch cannot find {library}: its nvidia-* package is absent or for another CUDA."
        advice = "Reinstall it with its dependencies."
        return Diagnosis(
            "cuda-library-missing", "torch", "high", cause, advice, _rebuild(clue, "torch")
        )
    major = re.match(r"lib(?:cudart|cublas\w*|nvrtc|nvJitLink)\.so\.(\d+)", library)
    torch = clue.snapshot.torch
    cause = f"{package} is built for {f'CUDA {major[1]}' if major else 'a CUDA with ' + library}, "
    if (
        torch
        and torch.cuda
        and not torch.assumption
        and major
        and release(torch.cuda)[0] != int(major[1])
    ):
        cause += f"and torch for CUDA {torch.cuda}."
    else:
        cause += (
            f"and the installed torch brings no {library}: it is for another CUDA, or for none."
        )
    return Diagnosis(
        "cuda-mismatch", package, "high", cause, _advice(package), _rebuild(clue, package)
    )


def _stale_extension(clue: Clue) -> Diagnosis | None:
    frame = clue.stack[-1] if clue.stack else None
    if not frame or not re.search(r"\.(?:varlen_)?[fb]wd\w*\(", frame.code):
        return None
    if frame.top == "flash_attn":
        cause = "flash-attn's compiled module and its Python files are from different releases."
        advice = "That reinstalls both."
        return Diagnosis("extension-stale", "flash-attn", "high", cause, advice, _REINSTALL)
    caller = clue.caller()
    cause = (
        f"flash-attn's compiled module takes and returns other values than {caller} expects. "
        "Its interface changes between releases."
    )
    advice = f"Install the flash-attn that {caller} pins, or upgrade {caller}."
    return Diagnosis("extension-stale", "flash-attn", "high", cause, advice)


RULES = (
    Rule(r"values to unpack|wd\(\): incompatible function arguments", _stale_extension),
    Rule(r"undefined symbol:? (?P<symbol>\w+)", _undefined_symbol, warning=True),
    Rule(r"DLL load failed while importing (?P<module>\w+)", _dll),
    Rule(
        r"version [`']?(?P<needed>(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)['`]? not found"
        r"(?: \(required by (?P<path>[^\s)]+))?",
        _system_library,
    ),
    Rule(
        r"(?P<library>lib[\w+-]{1,60}\.so[\d.]{0,12}): cannot open shared object", _absent_library
    ),
)
