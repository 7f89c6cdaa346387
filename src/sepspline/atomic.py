"""Files that are either whole or absent."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_LINKS = 40


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft with the same extension, which becomes `path` only if the block succeeds."""
    destination, stream = path.resolve(), is_stream(path)
    # Beside its target, a draft gets that folder's access rights and is renamed in one step.
    folder = Path(tempfile.gettempdir()) if stream else destination.parent
    draft = folder / f".sepspline-{secrets.token_hex(8)}{path.suffix[:20]}"
    with naming_failures(path, draft):
        draft.touch(0o600 if stream or destination.exists() else 0o666, exist_ok=False)
        try:
            yield draft
            if stream:
                _pour(draft, path)
                return
            with draft.open("rb+") as written:  # or a power cut could leave the new name empty
                os.fsync(written.fileno())
            if destination.exists():
                shutil.copymode(destination, draft)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def naming_failures(name: Path | str, draft: Path | None = None) -> Iterator[None]:
    """A full disk names no file, and a draft's name would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        if error.filename == str(draft) or (error.filename is None and error.errno in _NO_ROOM):
            raise OSError(error.errno, error.strerror, str(name)) from None
        raise


def _pour(draft: Path, path: Path) -> None:
    # Opening /dev/stdout by its name would empty a file that the shell is appending to.
    descriptor = _descriptor(path)
    place = path if descriptor is None else os.dup(descriptor)
    with open(place, "wb") as sink, draft.open("rb") as source:
        shutil.copyfileobj(source, sink)


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open file, such as /dev/stdout: written to, never replaced."""
    return path.exists() and (not path.is_file() or _descriptor(path) is not None)
