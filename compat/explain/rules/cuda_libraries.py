"""Diagnoses one of NVIDIA's shared libraries that is absent, or is not the expected copy.

torch's wheels bring their own CUDA libraries, as `nvidia-*` packages, and other compiled packages
rely on those. Only `libcuda` and `libnvidia-ml` come with the driver.
"""

import re
from dataclasses import replace

from compat.advice.fix import FORCE_REINSTALL, Fix
from compat.explain.clues import Clue
from compat.explain.model import Diagnosis
from compat.explain.rules import extensions, fixes
from compat.facts import table
from compat_harness.versions import release, within

_CUDA_SYMBOL = re.compile("nccl|__nvJitLink|cublas|cudnn|cupti")
_CUDA_LIBRARY = re.compile("lib(cu|nv|nccl)")
_DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-ml)\.so")
_CUDNN_LIBRARY = re.compile(r"libcudnn\w*\.so\.([89])")
_BUILD_IN_COMMAND = re.compile(r"(?:torch-backend[= ]|/whl/)cu(\d\d)(\d)")
# The number in these libraries' file names is the major version of CUDA. In others it is not.
_RUNTIME_LIBRARY = re.compile(r"libcudart\.so\.(\d+)")
_LIBRARY_NUMBERED_LIKE_CUDA = re.compile(r"lib(?:cudart|cublas\w*|nvrtc|nvJitLink)\.so\.(\d+)")


def is_cuda_symbol(symbol: str) -> bool:
    """Say whether a linker symbol belongs to one of CUDA's libraries."""
    return bool(_CUDA_SYMBOL.match(symbol))


def diagnose_mixed_libraries(clue: Clue, symbol: str) -> Diagnosis:
    """Diagnose a torch that has loaded a CUDA library of another version than its own."""
    reinstall = Fix(requirements=("torch",), arguments=(FORCE_REINSTALL,))
    return Diagnosis(
        code="cuda-library-mixed",
        culprit="torch",
        confidence="high",
        cause=(
            f"torch loaded another copy of a CUDA library than its own, and that lacks {symbol}. "
            "Either LD_LIBRARY_PATH leads to a system toolkit, or an nvidia-* package was replaced."
        ),
        remedy=Fix(
            shell_command="unset LD_LIBRARY_PATH",
            words=f"If it persists: {reinstall.command(clue.installer)}",
        ),
    )


def diagnose_absent_library(clue: Clue, library: str, package: str) -> Diagnosis | None:
    """Diagnose a library that `package` could not load. Return None if it is not NVIDIA's."""
    if not _CUDA_LIBRARY.match(library):
        return None
    if _DRIVER_LIBRARY.match(library):
        cause = f"{library} comes with the NVIDIA driver, which this process cannot see."
        remedy = Fix(words="Install the driver, or start the container with --gpus all.")
        return Diagnosis("driver-missing", "driver", "high", cause, remedy)
    if of_cudnn := _diagnose_other_cudnn(clue, library):
        return of_cudnn
    if package != "torch":
        return _diagnose_other_cuda(clue, library, package)
    # With no package in the traceback, torch was only a guess.
    if not any(frame.import_name for frame in clue.callers):
        return _diagnose_unnamed_package(library)
    cause = f"torch cannot find {library}: its nvidia-* package is absent or for another CUDA."
    remedy = replace(extensions.rebuild(clue, "torch"), words="Reinstall it with its dependencies.")
    return Diagnosis("cuda-library-missing", "torch", "high", cause, remedy)


def _diagnose_other_cudnn(clue: Clue, library: str) -> Diagnosis | None:
    """Diagnose a package that needs cuDNN 8 where torch brings 9, or the other way round."""
    needed = _CUDNN_LIBRARY.match(library)
    first_with_9: dict[str, str] = table("libraries")["cudnn_9_from"]
    named = [name for name in first_with_9 if name != "torch" and clue.log_mentions(name)]
    if needed is None or not named:
        return None
    package = named[0]
    towards_8, towards_9 = f"<{first_with_9[package]}", f">={first_with_9[package]}"
    needs_8 = needed[1] == "8"
    of_torch = f"{'<' if needs_8 else '>='}{first_with_9['torch']}"
    cause = (
        f"{package}{towards_8 if needs_8 else towards_9} needs cuDNN {needed[1]}, and only "
        f"torch{of_torch} brings that."
    )
    torch = clue.stated_version("torch")
    if torch and within(torch, of_torch):
        cause = f"{package} does not find the cuDNN {needed[1]} that torch {torch} brings."
        remedy = Fix(words="Add the folder nvidia/cudnn/lib of site-packages to LD_LIBRARY_PATH.")
        return Diagnosis("cuda-library-missing", package, "medium", cause, remedy)
    remedy = fixes.move_into(package, towards_9 if needs_8 else towards_8)
    other_way = fixes.move_into("torch", of_torch)
    return Diagnosis(
        "cuda-mismatch", package, "high" if torch else "medium", cause, remedy, other_way
    )


def _diagnose_other_cuda(clue: Clue, library: str, package: str) -> Diagnosis:
    """Diagnose a compiled package that is for another CUDA than torch is."""
    cause = _why_extension_lacks(clue, library, package)
    numbered = _LIBRARY_NUMBERED_LIKE_CUDA.match(library)
    if numbered is None or package in table("libraries")["built_against_torch"]:
        return Diagnosis("cuda-mismatch", package, "high", cause, extensions.rebuild(clue, package))
    # To reinstall it from the same index would bring the same build again.
    remedy = Fix(words=f"Install the build of {package} for torch's CUDA, as its own guide says.")
    other_way = Fix(words=f"Install a torch for CUDA {numbered[1]}, if the driver can run that.")
    return Diagnosis("cuda-mismatch", package, "high", cause, remedy, other_way)


def _diagnose_unnamed_package(library: str) -> Diagnosis:
    cause = f"A compiled package needs {library}, which the installed torch does not bring."
    runtime = _RUNTIME_LIBRARY.match(library)
    if runtime:
        cause += f" It is built for CUDA {runtime[1]}."
    advice = "The traceback's last import names it. Reinstall it, built for torch's CUDA."
    return Diagnosis("cuda-mismatch", "torch", "medium", cause, Fix(words=advice))


def _why_extension_lacks(clue: Clue, library: str, package: str) -> str:
    not_in_torch = f"the installed torch brings no {library}: it is for another CUDA, or for none"
    numbered = _LIBRARY_NUMBERED_LIKE_CUDA.match(library)
    if numbered is None:
        return f"{package} is built for a CUDA with {library}, and {not_in_torch}."
    package_cuda, torch_cuda = numbered[1], _stated_cuda_of_torch(clue)
    if torch_cuda and release(torch_cuda)[0] != int(package_cuda):
        return f"{package} is built for CUDA {package_cuda}, and torch for CUDA {torch_cuda}."
    return f"{package} is built for CUDA {package_cuda}, and {not_in_torch}."


def _stated_cuda_of_torch(clue: Clue) -> str | None:
    """Return torch's CUDA version, unless it was only assumed from torch's own version."""
    torch = clue.snapshot.torch
    if torch and not torch.assumption:
        return torch.cuda
    chosen = _BUILD_IN_COMMAND.search(clue.log.flat)
    return f"{chosen[1]}.{chosen[2]}" if chosen else None
