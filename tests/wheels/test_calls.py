"""The calls that a library makes to its own methods, as its summaries record them."""

from textwrap import dedent

from compat.wheels import summary, syntax
from compat.wheels.model import Call, CallSite


def definitions_in(source):
    return summary.summarise(syntax.parse(dedent(source).encode()), "m", "").definitions


def test_a_method_that_catches_type_error_binds_no_override():
    trainer = definitions_in("""
        class Trainer:
            def strict(self):
                self.loss(1, count=2)
            def lenient(self):
                try:
                    self.loss(1, other=2)
                except TypeError:
                    self.loss(1)
    """)["Trainer"]
    assert trainer.self_calls == {"loss": [CallSite("strict", Call(1, ("count",)))]}


def test_a_layer_is_called_through_a_loop_over_the_layers():
    layer = definitions_in("""
        class Layer: ...
        class Model:
            def __init__(self):
                self.layers = ModuleList([Layer() for _ in range(2)])
            def forward(self, x):
                for index, layer in enumerate(self.layers):
                    layer(x, mask=None)
    """)["Layer"]
    assert layer.layer_calls == (Call(1, ("mask",)),)


def test_a_loop_whose_variable_is_an_attribute_is_read():
    layer = definitions_in("""
        class Layer: ...
        class Model:
            def __init__(self):
                self.layers = [Layer()]
            def forward(self, x):
                for self.current in self.layers:
                    pass
    """)["Layer"]
    assert layer.layer_calls == ()
