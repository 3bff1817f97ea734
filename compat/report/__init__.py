"""Renders answers that the layers below have worked out, and decides nothing itself.

`text` is for a terminal and Markdown, `html` for a browser, and `formats` for other programs.
`digest` groups the results of `compat run` once, for the terminal, Markdown and the page.
"""
