"""`compat doctor`: says which attention paths a machine can run for a model, and what to change.

The input is a *snapshot*, which is all that is known of a machine, and a *workload*, which is what
the user wants to run. `request` and `examination` read those from the outside; the other modules
only compute. Start at `diagnosis.diagnose`, which assembles the answer that `model` defines.
"""
