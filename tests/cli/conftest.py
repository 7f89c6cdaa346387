import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sepspline.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            returned = main(shlex.split(line))
        except SystemExit as stop:
            returned = stop.code
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def runs(tmp_path):
    """A table with a strong signal and one interaction, also saved as runs.csv."""
    random, n_rows = np.random.default_rng(0), 1000
    frame = pd.DataFrame(
        {
            "speed": random.uniform(0, 3, n_rows).round(4),
            "angle": random.uniform(-1, 1, n_rows).round(4),
            "site": random.choice(["north", "south", "west"], n_rows),
        }
    )
    signal = frame.speed * (1 + frame.angle) + 2 * (frame.site == "west")
    frame["noise"] = (signal + random.normal(0, 0.1, n_rows)).round(4)
    frame.to_csv(tmp_path / "runs.csv", index=False)
    return frame
