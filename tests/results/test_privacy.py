"""Private text stays out of what is published."""

import socket

from compat.results.privacy import scrubber


def test_published_text_names_no_place_person_or_secret(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu-box")
    text = (
        'File "/srv/env/lib/site-packages/torch/x.py", /home/ada/m, /var/torchinductor_ada/k, '
        "https://me:pw@mirror.example/simple failed on gpu-box with hf_0123456789; adapter ok"
    )
    assert scrubber({})(text) == (
        'File "<site-packages>/torch/x.py", ~/m, /var/torchinductor_<user>/k, '
        "<address> failed on <host> with <secret>; adapter ok"
    )
