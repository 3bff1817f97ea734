"""Finds what a code base uses of a library, and which releases lack it. Nothing is run.

Start at `scanning`, which lists the stages. `survey` turns the code base into needs, `judging`
holds them against each release, and `findings` groups the breaks into the `Scan` of `result`.

A *need* is one thing that the code relies on in the library, such as a name or a call. A *break* is
one way in which a release fails a need.
"""
