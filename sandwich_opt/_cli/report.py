"""What commands print and write."""

import json
import math
import re
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

OUT_OF_TOLERANCE, MISTAKE, UNFINISHED, INTERRUPTED, CLOSED_PIPE = 1, 2, 3, 130, 141


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def with_flags(text: str) -> str:
    """The readers name their arguments, which are flags here."""
    text = text.replace("`header=True`", "--header").replace("`header=False`", "--no-header")
    return re.sub(r"`([a-z]+)`", r"--\1", text)


def show(facts: dict[str, Any], as_json: bool, file: Any = None) -> None:
    facts = _plain(facts)
    if as_json:
        print(json.dumps(facts, allow_nan=False), file=file)
        return
    for name, value in facts.items():
        label, lines = ("note", value) if name == "notes" else (name.replace("_", " "), [value])
        for line in lines:
            if line is not None:
                print(printable(f"{label:<22} {as_text(line)}"), file=file)


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        notes = {"notes": list(map(with_flags, value["notes"]))} if "notes" in value else {}
        return {name: _plain(each) for name, each in value.items()} | notes
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def as_text(value: Any) -> str:
    if isinstance(value := _plain(value), list):
        more = f", ... ({len(value)} in all)" if len(value) > 12 else ""
        return ", ".join(map(as_text, value[:12])) + more
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def check_outputs(args: Namespace) -> None:
    """Refuse before the work what would fail, or destroy an input, after it."""
    given = [getattr(args, key, None) for key in ("input", "saved", "datum")]
    names = [name for each in given if each for name in ([each] if isinstance(each, str) else each)]
    taken = [Path(name).resolve() for name in names]
    for flag in ("save", "output", "plot", "html", "latex", "journal"):
        if name := getattr(args, flag, None):
            path = Path(name).resolve()
            if path in taken:
                raise ValueError(f"--{flag} {name} would overwrite another file of this command.")
            if path.is_dir() or not path.parent.is_dir():
                raise ValueError(f"--{flag} {name} must be a file in a folder that exists.")
            if flag == "plot" and path.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise ValueError(f"--plot {name} must end in .png, .svg or .pdf.")
            if flag == "output" and path.suffix.lower() in (".xlsx", ".npy", ".npz", ".mat"):
                raise ValueError(f"--output writes CSV, so {name} would be misnamed.")
            taken.append(path)


def picture(path: str | None, *panels: Callable[[Any], Any], **layout: bool) -> None:
    if path:
        from ..plots._style import figure_of, save_picture  # slow to import

        save_picture(figure_of(*panels, **layout), path)
