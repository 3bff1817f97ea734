import re

from hypothesis import given
from hypothesis import strategies as st

from compat.explain.log.parsing import Log
from tests.explain.logs import STALE_OVERRIDE

PIECES = [*re.findall(r"\S+|\s", STALE_OVERRIDE), "\u2502", "[rank0]:", "\x1b["]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_is_read_into_ordered_frames_and_failures(pieces):
    log = Log("".join(pieces))
    assert all(0 <= failure.start < failure.end <= len(log.flat) for failure in log.failures)
    frame_starts = [frame.start for frame in log.frames]
    assert frame_starts == sorted(frame_starts)
