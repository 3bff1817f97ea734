"""The texts that tokenizers are tried on, by the name that a cell's detail gives them."""

from __future__ import annotations

# Every way of tokenizing agrees on these: they are in lower case, with single spaces.
PLAIN = {
    "plain text": "the quick brown fox jumps over the lazy dog",
    "rare words": "zebras vex jumpy quails unknowingly",
}
AWKWARD = {
    **PLAIN,
    "capitals": "The QUICK Brown fox's HTTPServer, I'LL say",
    "punctuation": "Well , I do n't know . It 's (so) ... isn't it ?!",
    "numbers": "In 2024 we paid $1,234.56 for  1000000 of them",
    "a leading space": " the fox",
    "white space": "two  spaces,\ta tab,\r\na line end\n\n\u00a0and one more ",
    "code": "def f(x):\n    return {\"a\": x**2, 'b': [0x1F]}  # <tag>",
    "accents": "Caf\u00e9 cafe\u0301 \u0130\u00df \ufb01n \uff21\u00b2",
    "other scripts": "\u4f60\u597d\u3002 \ud55c\uae00 \u043c\u0438\u0440 \u0633\u0644\u0627\u0645",
    "emoji": "ok \U0001f469\u200d\U0001f4bb a\u200bb",
    "empty text": "",
}
QUESTION = "how far did we walk?"
LONG = " ".join(f"on day {day} we walked {day * 7} miles." for day in range(1, 13))
