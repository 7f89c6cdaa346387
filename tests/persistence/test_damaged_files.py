"""A damaged file is refused with its cause, or else is a model that is safe to use.

Files are taken apart and put together here from the description in docs/saving.md.
"""

import contextlib
import copy
import hashlib
import json
import pickle
import struct
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_models import answers, new_rows, rows_for

from sepspline import ModelFileError, load

FOLDER = Path(__file__).parent / "version_1"
FILES = {kind: (FOLDER / f"{kind}.sepspline").read_bytes() for kind in ("regressor", "classifier")}
for later in ("clustered", "curves"):
    FILES[later] = FOLDER.with_name("version_2").joinpath(f"{later}.sepspline").read_bytes()
ROWS = new_rows()
MAGIC = b"\x89sepspline\r\n"
ABSENT = object()
seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)
# Once the checksum is mended, a changed number may well overflow.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def open_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / "model.sepspline"

    def opened(content):
        path.write_bytes(content)
        return load(path)

    return opened


def take_apart(content):
    header_bytes = struct.unpack_from("<Q", content, 16)[0]
    header, arrays, start = json.loads(content[32 : 32 + header_bytes]), [], 32 + header_bytes
    for entry in header["arrays"]:
        dtype = np.dtype(entry["dtype"].replace("packed", "uint8")).newbyteorder("<")
        count = entry.get("bytes", int(np.prod(entry["shape"])))
        arrays.append(np.frombuffer(content, dtype, count, start).copy())
        start += arrays[-1].nbytes
    return header, arrays


def put_together(header, arrays, version=1):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    data = b"".join(array.tobytes() for array in arrays)
    body = MAGIC + struct.pack("<IQQ", version, len(text), len(data)) + text + data
    return body + hashlib.sha256(body).digest()


PARTS = {kind: take_apart(content) for kind, content in FILES.items()}


def places(value, place=()):
    yield place
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 10)):
            yield from places(value[key], (*place, key))


def edited(kind, place, value):
    header = parent = copy.deepcopy(PARTS[kind][0])
    for key in place[:-1]:
        parent = parent[key]
    if value is ABSENT:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return put_together(header, PARTS[kind][1], version=FILES[kind][len(MAGIC)])


def assert_refused_or_usable(open_bytes, content):
    try:
        with warnings.catch_warnings(action="ignore"):
            model = open_bytes(content)
    except ModelFileError as error:
        assert "model.sepspline holds an inconsistent model: " in str(error)
        return
    functions = [getattr(model, "function_", model)]
    functions += [interval.log_spread for interval in getattr(model, "intervals_", ())]
    for function in functions:  # every index that a kernel will use
        for feature, table in zip(function.features, function.tables, strict=True):
            columns = feature.full_basis.pieces.columns
            assert 0 <= columns.min() <= columns.max() < len(table)
            assert table.shape[1] == function.rank
    assert str(getattr(model, "report_", model))
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        # A changed name or bound may rightly refuse these rows.
        found = answers(model, rows_for(model, ROWS))
        assert {len(answer) for answer in found.values()} == {len(ROWS)}


def test_the_description_matches_the_format(open_bytes):
    model = open_bytes(put_together(*PARTS["classifier"]))
    assert list(model.classes_) == ["high", "low", "mid"]


@seeded
@given(st.integers(1, len(FILES["regressor"]) - 1) | st.integers(1, 40))
def test_any_truncation_is_named(open_bytes, length):
    with pytest.raises(ModelFileError, match="is truncated"):
        open_bytes(FILES["regressor"][:length])


@seeded
@given(st.integers(0, len(FILES["regressor"]) - 1) | st.integers(0, 40), st.integers(1, 255))
def test_any_changed_byte_is_noticed(open_bytes, at, flips):
    content = bytearray(FILES["regressor"])
    content[at] ^= flips
    with pytest.raises(ModelFileError, match=r"damaged|truncated|too large|upgrade|not a sepspl"):
        open_bytes(content)


EDITS = st.sampled_from([(k, place) for k in PARTS for place in places(PARTS[k][0]) if place])
WORDS = ["", "text", "empty", "periodic", "categorical", "with_missing", "function", "classifier"]
WORDS += ["regressor", "error", "float32", "float64", "array", "dict", "scalar", "generator", "str"]
REPLACEMENTS = st.recursive(
    st.sampled_from([None, True, False, 0.5, np.nan, np.inf, 2**31, 10**30, 10**400, *WORDS])
    | st.integers(-2, 70),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"$": inner, "value": inner}),
    max_leaves=3,
)


@settings(seeded, max_examples=300)
@given(EDITS, REPLACEMENTS | st.just(ABSENT))
def test_any_edit_of_the_header(open_bytes, edit, value):
    assert_refused_or_usable(open_bytes, edited(*edit, value))


@settings(seeded, max_examples=80)
@given(st.data(), st.floats())
def test_any_edit_of_a_number(open_bytes, data, value):
    header, arrays = copy.deepcopy(PARTS["regressor"])
    array = data.draw(st.sampled_from([array for array in arrays if array.size]))
    array[data.draw(st.integers(0, array.size - 1))] = value
    assert_refused_or_usable(open_bytes, put_together(header, arrays))


FIRST = ("function", "features", 0)
STRAY_POSITION = {"bit_generator": "MT19937", "state": {"key": [1] * 624, "pos": -(10**6)}}
HUGE = {"dtype": "packed", "shape": [2**20, 2**20], "bytes": 9}
PADDED_TEXT = {
    "$": "array",
    "dtype": "str",
    "shape": [10001],
    "value": ["x" * 10**4] + [""] * 10**4,
}


@pytest.mark.parametrize(
    ("kind", "place", "value", "cause"),
    [
        ("regressor", (*FIRST, "basis", "degree"), 2, "coefficients of 'size' must have shape"),
        ("regressor", (*FIRST, "basis", "degree"), True, "degree must be an integer"),
        ("regressor", (*FIRST, "has_missing"), False, "coefficients of 'size' must have shape"),
        ("regressor", (*FIRST, "marginal_values"), 0, "does not refer to an array"),
        ("regressor", (*FIRST, "value_kind"), "text", "levels are missing"),
        ("regressor", ("function", "features", 3, "levels"), ["a"] * 3, "distinct label"),
        ("regressor", ("exposure_position",), 10, "position of the exposure"),
        ("regressor", ("columns", 0), "other", "columns do not match"),
        ("regressor", ("link",), "identity", "needs a log link"),
        ("regressor", ("intervals", 1), ABSENT, "one interval model for each output"),
        ("regressor", ("intervals", 0, "log_spread", "features", 0), ABSENT, "does not match"),
        ("regressor", ("arrays", 0, "shape"), [2**30, 2**30], "past the end"),
        ("regressor", ("arrays", 0, "dtype"), "object", "float32, float64"),
        ("regressor", ("report",), ABSENT, "header.report is missing"),
        ("regressor", ("metadata", "x"), {"$": "generator", "value": STRAY_POSITION}, "position"),
        ("regressor", ("metadata", "x"), PADDED_TEXT, "characters"),
        ("clustered", ("deviation", "clusters", "words"), ABSENT, "words is missing"),
        ("curves", ("interval_proxies",), None, "one interval model for each output"),
        ("curves", ("arrays", 0), HUGE, "too large: its arrays"),
        ("classifier", ("classes", "value", 0), "low", "class is repeated"),
        ("classifier", ("classes", "shape"), [3, 1], "classes do not match"),
    ],
)
def test_an_inconsistency_is_named(open_bytes, kind, place, value, cause):
    with pytest.raises(ModelFileError, match=cause):
        open_bytes(edited(kind, place, value))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "is not a sepspline model file"),
        (pickle.dumps({"rank": 3}), "is not a sepspline model file"),
        (FILES["classifier"].replace(b"\r\n", b"\n"), "is not a sepspline model file"),
        (FILES["classifier"] + b"\n", "goes on after"),
        (put_together(b"{}", [], version=3), "format version 3.*upgrade sepspline"),
        (put_together(b"[" * 100_000, []), "inconsistent"),
        (put_together(b"\xff", []), "inconsistent"),
        (MAGIC + struct.pack("<IQQ", 1, 2**40, 0), "too large: its header"),
        (MAGIC + struct.pack("<IQQ", 1, 0, 2**63), "too large: its arrays"),
        (MAGIC + struct.pack("<IQQ", 1, 0, 2**32), "is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_in_little_memory(open_bytes, content, cause):
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=cause):
            open_bytes(content)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_parameters_may_come_and_go_between_releases(open_bytes):
    assert open_bytes(edited("regressor", ("parameters", "rank"), ABSENT)).rank == "auto"
    with pytest.warns(UserWarning, match="ignores.*novelty"):
        model = open_bytes(edited("regressor", ("parameters", "novelty"), 1))
    assert not hasattr(model, "novelty")
