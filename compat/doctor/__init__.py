"""`compat doctor`: says which attention paths a machine can run for a model, and what to change.

`request` and `examination` read the input, and the other modules only compute. Start at
`diagnosis.diagnose`.
"""
