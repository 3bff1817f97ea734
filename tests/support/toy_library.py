"""Four releases of a small library that changes in the ways that transformers has."""

from textwrap import dedent

VERSIONS = ["1.0.0", "1.1.2", "1.2.0", "2.0.0"]

LAZY = """
import sys
from typing import TYPE_CHECKING
from .utils import _LazyModule
_import_structure = {{"trainer": ["Trainer", "Arguments"], "models.llama": {names}}}
_import_structure["trainer"].append("train")
if TYPE_CHECKING:
    from .trainer import OnlyForTypes
else:
    sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
"""
GATHERING = """
import sys
from .utils import _LazyModule, define_import_structure
_import_structure = {"trainer": ["Trainer", "Arguments", "train"]}
structure = define_import_structure(Path(__file__).parent / "models", prefix="models")
sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], structure)
"""
UTILS = """
def renamed(old):
    def decorate(function):
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper
    return decorate
class _LazyModule: ...
"""


def files(name, number):
    def only(releases, text):
        return text if number in releases else ""

    trainer = f"""
        from dataclasses import dataclass
        from .utils import renamed
        @dataclass
        class Arguments:
            folder: str
            {"strategy" if number >= 2 else "old_strategy"}: str = "no"
        class Trainer:
            {only([2], "@renamed('tokenizer')")}
            def __init__(self, model, {"processor" if number >= 2 else "tokenizer"}=None):
                self.model = model
                {only([0, 1], "self.use_apex = False")}
            def step(self, batch):
                return self.compute_loss(batch{only([2, 3], ", count=1")})
            def sample(self{only([3], ", data")}): ...
            def loader(self):
                return self.load(sampler=self.sample)
            def load(self, sampler):
                return sampler({only([3], "1")})
            def compute_loss(self, batch{only([2, 3], ", count=None")}): ...
        def train(model{only([0, 1, 2], ", fast=False")}{only([3], ", data")}): ...
    """
    model = f"""
        from torch import nn
        {only([3], "__all__ = ['LlamaModel']")}
        {only([0, 1], "def _expand(mask): ...")}
        {only([1, 2, 3], "def repeat(x): ...")}
        class Base(nn.Module):
            {only([0, 3], "def comes_back(self): ...")}
            {only([0], "def _prepare_mask(self, mask): ...")}
            def keeps(self): ...
        class Attention(nn.Module):
            def forward(self, x{only([2, 3], ", positions=None")}): ...
        class LlamaModel(Base):
            def __init__(self):
                self.attention = Attention()
            def forward(self, x{only([3], ", **kwargs")}):
                return self.attention(x{only([2, 3], ", positions=x")})
        {only([1, 2], "class Flash(Attention): ...")}
    """
    names = ["LlamaModel", *only([1, 2], ["Flash"])]
    sources = {
        "__init__": GATHERING if number == 3 else LAZY.format(names=names),
        "utils": UTILS,
        "trainer": trainer,
        "models/__init__": "",
        "models/llama/__init__": "from .modeling_llama import *",
        "models/llama/modeling_llama": model,
        "integrations/deepspeed" if number >= 2 else "deepspeed": "def is_on(): ...",
        "masks": only([2, 3], "def _expand(mask): ..."),
        "dynamic": "def __getattr__(name):\n    return lookup(name)",
    }
    return {f"{name}/{path}.py": dedent(text) for path, text in sources.items()}


def publish(index, name="transformers"):
    for number, version in enumerate(VERSIONS):
        index.add(name, version, files=files(name, number))
