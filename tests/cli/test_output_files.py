"""Outputs never replace an input, are whole or absent, and keep text as text."""

import csv
import errno
import io
import os
from pathlib import Path

import polars as pl
import pytest

from sepspline.atomic import replacing
from sepspline.cli.csv_output import write_csv
from sepspline.cli.files import check_outputs


def test_an_input_is_refused_under_any_name(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x")
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "twin.csv").hardlink_to(data)
    for name in ("data.csv", "link.csv", "twin.csv", f"../{tmp_path.name}/data.csv"):
        with pytest.raises(ValueError, match="is an input"):
            check_outputs([tmp_path / name], [data])
    with pytest.raises(ValueError, match="inside the input"):
        check_outputs([tmp_path / "part.parquet"], [tmp_path])


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["a", "a"], "two outputs"), (["."], "is a folder"), (["b/a"], "no folder")],
)
def test_bad_destinations(tmp_path, names, cause):
    with pytest.raises(ValueError, match=cause):
        check_outputs([tmp_path / name for name in names], [])


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_a_pipe_is_written_to_and_not_replaced():
    outlet, inlet = os.pipe()
    path = Path(f"/dev/fd/{inlet}")
    check_outputs([path], [])
    with replacing(path) as draft:
        draft.write_text("rows")
    os.close(inlet)
    with open(outlet) as received:
        assert received.read() == "rows"


def test_formulas_stay_text_and_numbers_stay_numbers():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1"]
    harmless = ["-1.5", "+2e-3", "-", 'a, "b"', "x=1"]
    sink = io.BytesIO()
    write_csv(pl.DataFrame({"=name": formulas + harmless, "y": -0.5}), sink, True, False)
    rows = list(csv.reader(io.StringIO(sink.getvalue().decode())))
    assert [row[0] for row in rows] == [f"'{cell}" for cell in ["=name", *formulas]] + harmless
    assert {row[1] for row in rows[1:]} == {"-0.5"}


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_an_open_file_is_appended_to_through_its_descriptor(tmp_path):
    path, link = tmp_path / "all.csv", tmp_path / "stdout"
    path.write_text("earlier")
    with path.open("a") as file:
        link.symlink_to(f"/dev/fd/{file.fileno()}")
        for name in (link, link.readlink()):
            with replacing(name) as draft:
                draft.write_text(" rows")
    assert path.read_text() == "earlier rows rows"


def test_the_draft_lies_beside_its_target_and_a_full_disk_names_the_target(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.raises(OSError, match=r"No space left.*out\.csv"), replacing(path) as draft:
        assert (draft.parent, draft.suffix) == (tmp_path, ".csv")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not list(tmp_path.iterdir())
