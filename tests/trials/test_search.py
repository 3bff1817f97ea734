"""The binary search for a first bad release."""

import math

from hypothesis import given
from hypothesis import strategies as st

from compat.trials.search import Step, TrialResult, first_bad


@given(st.integers(2, 200), st.data())
def test_the_search_brackets_the_truth_in_few_steps(count, data):
    truth = data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.integers(1, count), max_size=5))

    def judge(version):
        mark = TrialResult.BAD if int(version) >= truth else TrialResult.GOOD
        return Step(version, TrialResult.SKIPPED if int(version) in broken else mark)

    found = first_bad("p", list(map(str, range(count))), judge, print)
    assert int(found.last_good) < truth <= int(found.first_bad)
    assert set(map(int, found.untested)) <= broken
    assert len(found.steps) <= math.ceil(math.log2(count)) + 3 * len(broken)
