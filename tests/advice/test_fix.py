"""A fix is data, and reads as the right command for each kind of environment."""

import pytest

from compat.advice.fix import (
    NO_BUILD_ISOLATION,
    UPGRADE,
    Fix,
    InstallStyle,
    move_packages,
    rebuild_package,
)
from compat.facts.torch_builds import usual_build
from compat.machine.snapshot import Snapshot


@pytest.mark.parametrize(
    ("fix", "command"),
    [
        (Fix(words="Reboot."), ""),
        (Fix(("numpy<2", "tf-keras")), 'pip install "numpy<2" tf-keras'),
        (Fix(("transformers!=4.52.*",)), 'pip install "transformers!=4.52.*"'),
        (Fix(("a$b",)), "pip install 'a$b'"),
        (Fix(("torch",), arguments=(UPGRADE,)), "pip install --upgrade torch"),
        (
            Fix(("flash-attn",), arguments=(NO_BUILD_ISOLATION,), variables=("MAX_JOBS=4",)),
            "MAX_JOBS=4 pip install flash-attn --no-build-isolation",
        ),
        (
            Fix(("flash-attn",), build_requirements=("ninja",), removals=("xformers",)),
            "pip uninstall -y xformers && pip install ninja && pip install flash-attn",
        ),
        (
            Fix(("torch==2.7.1",), torch_build="cu128"),
            "pip install uv && uv pip install --torch-backend=cu128 torch==2.7.1",
        ),
        (Fix(shell_command="unset LD_LIBRARY_PATH"), "unset LD_LIBRARY_PATH"),
    ],
)
def test_the_command_for_the_shells_own_pip(fix, command):
    assert fix.command() == command


def test_another_environment_is_named_to_its_own_installer():
    fix = Fix(("peft",), removals=("trl",))
    assert fix.command(InstallStyle("my env/python")) == (
        '"my env/python" -m pip uninstall -y trl && "my env/python" -m pip install peft'
    )
    assert fix.command(InstallStyle("env/python", has_pip=False)) == (
        "uv pip uninstall --python env/python trl && uv pip install --python env/python peft"
    )


def test_the_text_is_the_command_then_the_words():
    assert Fix(("peft",), words="Then restart.").text() == "pip install peft\nThen restart."
    assert Fix(words="Reboot.").text() == "Reboot."


def test_a_move_holds_torch_and_keeps_its_build():
    torch = usual_build("2.7.1+cu128")
    snapshot = Snapshot("test", packages={"torch": torch.version}, torch=torch)
    assert move_packages(snapshot, {"numpy": "<2"}) == Fix(("torch==2.7.1", "numpy<2"))
    assert move_packages(snapshot, {"torchvision": "==0.22.*"}).torch_build == "cu128"


def test_only_an_installed_package_is_forced_to_rebuild():
    installed = Snapshot("test", packages={"flash-attn": "2.8.3"})
    assert "--force-reinstall" in rebuild_package(installed, "flash-attn", "2.8.3").arguments
    assert "--force-reinstall" not in rebuild_package(Snapshot("test"), "flash-attn", "2").arguments
