"""Every release must open the files in version_2/, and answer as their writer did.

Never rewrite them once released. A new format gets a new folder: `python test_version_2.py FOLDER`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sample_models import (
    answers,
    fit_classifier,
    fit_clustered,
    fit_curves,
    fit_regressor,
    new_rows,
    rows_for,
)

from sepspline import load, save

FOLDER = Path(__file__).parent / "version_2"
FITS = {
    "regressor": fit_regressor,
    "classifier": fit_classifier,
    "function": lambda: fit_classifier().function_,
    "clustered": fit_clustered,
    "curves": fit_curves,
}


def all_answers(model):
    rows = rows_for(model, new_rows())
    found = answers(model, rows)
    if hasattr(model, "deviation_"):
        found["deviation"] = model.predict(rows, return_std=True)[1]
    if hasattr(model, "effect_interval"):
        found["band"] = model.effect_interval("depth").upper[::20]
    # A few of many outputs are enough.
    return {name: x[..., ::13] if x.shape[-1] > 20 else x for name, x in found.items()}


@pytest.mark.parametrize("kind", FITS)
def test_files_answer_as_they_did(kind):
    found = all_answers(load(FOLDER / f"{kind}.sepspline"))
    expected = json.loads((FOLDER / "answers.json").read_text())[kind]
    assert found.keys() == expected.keys()
    for name, values in found.items():
        if values.dtype.kind == "f":  # a kernel's terms cancel, which magnifies the last bits
            np.testing.assert_allclose(values, expected[name], rtol=1e-6, atol=1e-7)
        else:
            assert values.tolist() == expected[name]


def test_the_files_use_all_that_is_new_in_this_format():
    clustered, curves = (load(FOLDER / f"{kind}.sepspline") for kind in ("clustered", "curves"))
    assert clustered.function_.constrained and clustered.offset_position_ == 4
    assert clustered.deviation_.clusters.keys.tolist() == [1, 2, 3]
    assert len(curves.interval_proxies_.positions) < len(curves.function_.output_names) == 40
    assert curves.frame_library_ == "pandas"
    assert b'"packed"' in (FOLDER / "clustered.sepspline").read_bytes()


def write_files(folder):
    folder.mkdir()
    expected = {}
    for kind, fit in FITS.items():
        save(model := fit(), folder / f"{kind}.sepspline")
        expected[kind] = {name: x.tolist() for name, x in all_answers(model).items()}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
