"""The rules that turn a failure in a log into a diagnosis, one module for each kind of failure.

`compat.explain.ranking` tries the rules; a module without any holds reasoning that they share. A
message that needs no reasoning is a row in `compat/facts/messages.toml`.
"""
