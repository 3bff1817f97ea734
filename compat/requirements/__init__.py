"""Reads the files in which a project declares or locks its dependencies, for every command.

`reading.read` reads one file, and `project.ProjectFolder` says which of a project's files counts.
No index is asked, and none of the project's code is run.
"""
