"""A signature read from source, held against Python itself."""

from hypothesis import given
from hypothesis import strategies as st

from compat.wheels import summary, syntax
from compat.wheels.model import Call


@given(
    st.sampled_from(["", "a", "a, b=1", "a, /, b", "*, b", "a, *r, b=1", "a=1, **k"]),
    st.integers(0, 3),
    st.sets(st.sampled_from("bc")),
)
def test_a_signature_rejects_what_python_rejects(parameters, positional, keywords):
    source, scope = f"def f({parameters}): ...", {}
    exec(source, scope)
    signature = summary.summarise(syntax.parse(source.encode()), "m", "").definitions["f"]
    rejected = signature.rejections(Call(positional, tuple(keywords)), bound=False)
    try:
        scope["f"](*range(positional), **dict.fromkeys(keywords))
    except TypeError as error:
        assert rejected or "multiple values" in str(error)  # noqa: PT017
    else:
        assert not rejected
