"""Renders answers for programs: JSON, JUnit XML and GitHub's annotations."""
