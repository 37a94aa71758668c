"""Sets of frames from folders of images, and from videos."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._modeling.checks import Array, InputError
from ._sources import reading, require_size

_IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
_VIDEOS = {".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".m4v"}
PICTURE_SUFFIXES = _IMAGES | _VIDEOS


def _natural(path: Path) -> list[list[Any]]:
    """Sorts frame2 before frame10."""
    return [
        [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", part.lower()))]
        for part in path.parts
    ]


def read_pictures(
    root: Path, size: tuple[int, int] | None
) -> tuple[list[Array], Any, list[str], None, list[str]]:
    """The fields of ``Sets``."""
    files = (
        [root]
        if not root.is_dir()
        else [folder / name for folder, names in _walk(root) for name in names]
    )
    members: dict[Path, list[Path]] = {}
    others = []
    for file in sorted(files, key=lambda file: (_natural(file), file)):
        if file.suffix.lower() in _IMAGES | _VIDEOS:
            members.setdefault(
                file if file.suffix.lower() in _VIDEOS or file == root else file.parent, []
            ).append(file)
        else:
            others.append(str(file.relative_to(root)))
    places = [place.relative_to(root) for place in members]
    if not places:
        raise InputError("it holds no images or videos.")
    if odd := next(
        (p for p in places if len(p.parts) != len(places[0].parts) or len(p.parts) > 2), None
    ):
        raise InputError(f"the sets must all lie as class/set, or all as set; see {str(odd)!r}.")
    sets, total, shape = [], 0, None
    for group in members.values():
        frames = []
        for file in group:
            with reading(file, "an image or a video"):
                for picture in _pictures(file):
                    frames.append(np.asarray(picture.resize(size) if size else picture))
                    require_size(root, total := total + frames[-1].nbytes)
                    if frames[-1].shape != (shape := shape or frames[-1].shape):
                        raise InputError(
                            f"it is {picture.width}×{picture.height}, but earlier frames are "
                            f"{shape[1]}×{shape[0]}. Set --size."
                        )
        if not frames:
            raise InputError(f"{group[0]} has no frames.")
        sets.append(np.array(frames))
    labels = np.array([place.parts[0] for place in places]) if len(places[0].parts) == 2 else None
    notes = (
        [f"skipped {len(others)} files that are not images or videos, such as {others[0]}"]
        if others
        else []
    )
    return (
        sets,
        labels,
        [place.as_posix() if place.parts else root.name for place in places],
        None,
        notes,
    )


def _walk(folder: Path, depth: int = 0) -> Iterator[tuple[Path, list[str]]]:
    """Through links too, but no deeper than a wrong layout needs to show itself."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    yield folder, [entry.name for entry in entries if not entry.is_dir()]
    for entry in entries:
        if entry.is_dir() and depth < 4:
            yield from _walk(entry, depth + 1)


def _pictures(file: Path) -> Iterator[Any]:
    from PIL import Image, ImageOps, ImageSequence  # slow to import

    if file.suffix.lower() in _IMAGES:
        with Image.open(file) as image:
            for frame in ImageSequence.Iterator(image):
                yield ImageOps.exif_transpose(frame).convert("F")
        return
    try:
        import av
    except ImportError:
        raise InputError(
            "videos need the 'video' extra: pip install 'sandwich-opt[video]'."
        ) from None
    with (
        file.open("rb") as stream,
        av.open(stream, "r", options={"protocol_whitelist": "none"}) as video,
    ):
        for picture in video.decode(video=0):
            yield picture.to_image().convert("F")
