"""docs/api.md says what the docstrings say."""

import runpy
import subprocess
import sys
from pathlib import Path

import sepspline

BUILDER = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "build_api.py"))


def test_the_reference_is_current():
    written = BUILDER["PAGE"].read_text(encoding="utf-8")
    assert written == BUILDER["build_page"](), "run: python docs/build_api.py"


def test_the_reference_covers_every_public_name():
    listed = {name.split(".")[0] for names in BUILDER["SECTIONS"].values() for name in names}
    assert listed == set(sepspline.__all__)


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, sepspline; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "numba", "onnx", "sklearn"} & set(loaded)
