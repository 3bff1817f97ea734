"""How compat's processes and the harness's deal with each other. Nothing here runs a model.

compat starts a *worker* in the environment under test, and gives it a job (`jobs`). The worker
reports through a file (`journal`), runs each model type in a copy of itself (`forking`), and ends
when its parent does (`lifeline`). If it dies or hangs, `endings` says what that means.
"""
