"""Carries out `compat diff`: does one model do the same under two releases of a package?

`command` is the way in. `model_files` fetches the model, `inputs` reads the user's inputs, and
`sides` describes the two environments. `comparing` has the harness record the model in one and
replay it in the other, each in a process that `visiting` runs.
"""
