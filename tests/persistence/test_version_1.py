"""Every release must open the files in version_1/, and answer as their writer did.

Never rewrite them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sample_models import SETTINGS, answers, new_rows

from sepspline import load, save, suggest

FOLDER = Path(__file__).parent / "version_1"
METADATA = {"source": "generated", "rows": 120}


@pytest.mark.parametrize("kind", ["regressor", "classifier", "function"])
def test_old_files_answer_as_they_did(kind):
    model = load(FOLDER / f"{kind}.sepspline")
    found = answers(model, new_rows())
    expected = json.loads((FOLDER / "answers.json").read_text())[kind]
    assert found.keys() == expected.keys()
    for name, values in found.items():
        if values.dtype.kind == "f":  # the last bits depend on the processor
            np.testing.assert_allclose(values, expected[name], rtol=1e-10, atol=1e-12)
        else:
            assert values.tolist() == expected[name]
    assert model.metadata_ == METADATA


def test_old_files_keep_their_parameters_and_features():
    model = load(FOLDER / "regressor.sepspline")
    np.testing.assert_equal({name: model.get_params()[name] for name in SETTINGS}, SETTINGS)
    assert list(model.feature_names_in_) == list(new_rows())
    assert model.function_.output_names == ("claims", "calls")
    assert model.report_.n_rows == 120
    assert {feature.value_kind for feature in model.function_.features} == {
        *("number", "text", "datetime", "zoned_datetime", "duration", "empty")
    }


def test_old_files_can_be_saved_anew_but_have_no_deviation(tmp_path):
    save(old := load(FOLDER / "regressor.sepspline"), tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_equal(answers(model, new_rows()), answers(old, new_rows()))
    for call in (
        lambda: model.predict(new_rows(), return_std=True),
        lambda: model.effect_interval("size"),
        lambda: suggest(model),
    ):
        with pytest.raises(ValueError, match="format version 1"):
            call()
