"""Reads the files in which a project declares or locks its dependencies.

`reading.read` takes a requirements file, a `pyproject.toml`, or a `uv.lock`, `pylock.toml` or
`poetry.lock`, and returns a `model.Declaration`: what that file asks for on one Python and
platform. `dockerfile.parse` does the same for a Dockerfile. No index is asked, and none of the
project's code is run.
"""
