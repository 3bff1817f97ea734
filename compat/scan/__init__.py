"""Finds what a code base uses of a library, and which releases lack it. Nothing is run.

Start at `scanning`, which lists the stages. `survey` turns the code base into needs, `judging`
holds them against each release, and `findings` groups the breaks into the `Scan` of `result`.
"""
