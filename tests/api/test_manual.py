"""The manual's examples run as printed."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from support import measure_snr_db

ROOT = Path(__file__).parents[2]


def run_examples(page):
    namespace = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    ):
        exec(example, namespace)
    return namespace


def test_python_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_examples("python.md")["frame_count"] == 480_000


def test_call_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    namespace = run_examples("calls.md")
    assert (
        measure_snr_db(namespace["samples"][: len(namespace["decoded"])], namespace["decoded"]) > 8
    )


def test_embedding_example_accuracy(monkeypatch):
    monkeypatch.chdir(ROOT)
    is_speech = run_examples("embedding.md")["is_speech"]
    expected = (np.arange(len(is_speech)) + 0.5) * 0.064 // 5 % 2 == 0
    assert np.mean(is_speech == expected) > 0.9


def test_smd_does_not_import_codec():
    script = """
import sys
from smd.registry import DISCRIMINATORS, load_discriminator
print(len([load_discriminator(name) for name in DISCRIMINATORS]), "codec" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3 False\n"
