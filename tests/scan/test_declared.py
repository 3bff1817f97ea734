"""The range of a library that a project's own files declare."""

from pathlib import Path

import pytest

from compat.requirements.project import ProjectFolder
from compat.scan import declared


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["transformers[torch]>=4.4,<5"]', ">=4.4,<5"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntransformers = "^4.38"', ">=4.38,<5"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntransformers = "~4.38"', ">=4.38,<4.39"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntransformers = "^0.3.1"', ">=0.3.1,<0.4"),
        ("setup.cfg", "[options]\ninstall_requires =\n  torch\n  transformers==4.4  # x", "==4.4"),
        ("setup.py", "raise SystemExit\nsetup(install_requires=['transformers<5'])", "<5"),
    ],
)
def test_the_declared_range_is_read(name, text, expected):
    Path("p/src").mkdir(parents=True)
    Path("p", name).write_text(text)
    assert str(declared.find(ProjectFolder.around(Path("p/src")), "transformers")) == expected
