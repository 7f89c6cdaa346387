"""The `sepspline` command. Each subcommand is a module with a `run(arguments)`."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from sepspline.cli.arguments import build_parser
from sepspline.cli.terminal import complain


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    # Unwinding, unlike the default action, removes unfinished files.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
            # Imported late: the numerical libraries take a second, which --help must not.
            import_module(f"sepspline.cli.{arguments.command}").run(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        complain("error", "interrupted")
        return 130
    except BrokenPipeError:
        # The reader has gone (`| head`); spare the interpreter a failing flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if arguments.traceback:
            raise
        complain("error", _explain(error))
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | FloatingPointError | OSError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "not enough memory"
    return f"{type(error).__name__}: {error} (--traceback shows where)"
