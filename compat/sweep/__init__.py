"""Runs a *sweep*: turns the *matrix*, the user's file of what to test, into results.

`plan` makes one *session* for each combination of versions. The `run` package runs those sessions.
Each writes its outcomes to a file, the *journal*, in its own folder, the `workspace`. `record` then
makes results from the journals.

`shards` and `saved_plan` split a sweep among machines, and `resuming` goes on with one that was cut
short. `freeze` is `compat freeze`, which makes the tiny models that a sweep tests.
"""
