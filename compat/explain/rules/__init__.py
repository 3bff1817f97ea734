"""The rules that turn a failure in a log into a diagnosis, one module for each kind of failure.

A module with rules lists them in `RULES`, and `compat.explain.ranking` tries them. `drift`,
`extensions`, `gpus`, `owners` and `signatures` have none: they hold reasoning that rules share.
A message that needs no reasoning is a row in `compat/facts/messages.toml`.
"""
