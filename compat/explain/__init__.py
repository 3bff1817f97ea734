"""Names the cause of a crash from its log, with the package to move and the fix.

The work has three steps, and `ranking.explain` runs them:

1. `log/` finds the exceptions and stack frames in the text, and the versions that it states.
2. `rules/` holds patterns for known failures. A rule that matches gets a `Clue` and may return a
   `Diagnosis`. Some rules ask `timeline` in which releases of a library a name existed.
3. `ranking` puts the likeliest diagnosis first.
"""
