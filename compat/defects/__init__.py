"""Answers "is this release safe for this model?" from results that were measured earlier.

`building` sums a sweep's results up as a `ledger`, and `answers` looks things up in that. The
ledger of the published history ships in the wheel, for `compat defects`. Every HTML report holds
the ledger of its own results, with its answers already in words.
"""
