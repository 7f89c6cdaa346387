"""Messages for people. Text from a file is shown, and never steers the terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO


def printable(text: str) -> str:
    """`text` with control characters spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def say(line: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = printable(line).encode(encoding, "backslashreplace").decode(encoding)
    print(shown, file=stream, flush=True)


def complain(level: str, message: str) -> None:
    """One line on standard error."""
    line = " ".join(part.strip() for part in message.splitlines())
    say(f"sepspline: {level}: {line}", sys.stderr)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: object) -> str:
    """A cell or a name, short enough for a one-line message."""
    whole = str(text)
    return repr(whole if len(whole) <= 60 else whole[:57] + "...")


def listed(texts: Sequence[object], limit: int = 8) -> str:
    return ", ".join(map(quoted, texts[:limit])) + (", ..." if len(texts) > limit else "")
