"""Translates the name that Python imports into the name that an installer knows.

A traceback shows import names, such as `sklearn` or `flash_attn_2_cuda`. A diagnosis blames the
*distribution* that provides them, such as `scikit-learn` or `flash-attn`.
"""

from compat.facts import table


def distribution_of(import_name: str) -> str:
    """Return the distribution that provides a top-level module."""
    irregular: dict[str, str] = table("libraries")["distributions"]
    return irregular.get(import_name, import_name.replace("_", "-").lower())
