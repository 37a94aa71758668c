"""The entry point: run a command, and turn what goes wrong into one message and an exit code."""

import os
import sys
import warnings
from importlib import import_module

from .parser import make_parser
from .report import CLOSED_PIPE, INTERRUPTED, MISTAKE, printable, with_flags


def main(arguments: list[str] | None = None) -> int:
    args = make_parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: _complain(f"warning: {text}")
            return int(import_module(f".{args.command}", __package__).run(args))
    except BrokenPipeError:  # the reader has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except (ValueError, OSError, MemoryError) as error:
        _complain(with_flags(f"sandwich-opt: {str(error) or 'out of memory'}"))
        return MISTAKE
    except KeyboardInterrupt:
        _complain("sandwich-opt: interrupted")
        return INTERRUPTED


def _complain(text: str) -> None:
    print(printable(text), file=sys.stderr)
