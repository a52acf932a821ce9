"""The lazily imported names of the `codec` package."""

import pickle
import subprocess
import sys

import codec


def test_import_and_dir_load_no_heavy_module():
    script = """
import sys, codec
print("encode" in dir(codec), sorted({"numpy", "numba", "codec.api"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True []\n"


def test_star_import_gives_picklable_objects():
    namespace = {}
    exec("from codec import *", namespace)
    assert namespace.keys() - {"__builtins__"} == set(codec.__all__) == set(dir(codec))
    for name in codec.__all__:
        assert namespace[name].__name__ == name
        assert pickle.loads(pickle.dumps(namespace[name])) is getattr(codec, name)
