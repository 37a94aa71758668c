"""Sets of frames from folders of images, and from videos."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._modeling.checks import Array, InputError
from ._files import library, reading, require_size

_IMAGES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".mpo",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
    ".webp",
}
_VIDEOS = {".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".m4v"}
PICTURE_SUFFIXES = _IMAGES | _VIDEOS
_SUBFILE = 254  # the TIFF tag whose lowest bit marks a preview
_LUMA = np.array([0.299, 0.587, 0.114])  # as Pillow weighs red, green and blue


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
            is_clip = file == root or _is_clip(file, len(file.relative_to(root).parts))
            members.setdefault(file if is_clip else file.parent, []).append(file)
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
                            f"{shape[1]}×{shape[0]}. Set `size`."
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


def _is_clip(file: Path, depth: int) -> bool:
    """A video is a set of its own. So is a stack of images, unless it lies in a set's folder."""
    if file.suffix.lower() in _VIDEOS or depth > 2:
        return file.suffix.lower() in _VIDEOS
    with reading(file, "an image"):
        return len(list(islice(_pictures(file), 2))) > 1


def _pictures(file: Path) -> Iterator[Any]:
    """Grey frames, at their full depth, and turned as a viewer would show them."""
    from PIL import Image, ImageOps, ImageSequence  # slow to import

    with file.open("rb") as stream:  # given a path, Pillow scrambles a turned TIFF
        if file.suffix.lower() in _IMAGES:
            image = Image.open(stream)
            for frame in [image] if image.format == "MPO" else ImageSequence.Iterator(image):
                if not (image.tell() and getattr(frame, "tag_v2", {}).get(_SUBFILE, 0) & 1):
                    yield ImageOps.exif_transpose(frame).convert("F")
            return
        av = library("av", "video", "videos")
        with av.open(stream, "r", options={"protocol_whitelist": "none"}) as video:
            for picture in video.decode(video=0):
                grey = np.rot90(_grey(picture), round(picture.rotation / 90))
                yield Image.fromarray(np.ascontiguousarray(grey, np.float32))


def _grey(picture: Any) -> Array:
    channels = picture.format.components
    if channels[0].bits <= 8:
        return np.asarray(picture.to_image().convert("F"))
    if len(channels) == 1:
        return picture.to_ndarray(format="gray16le")
    return picture.to_ndarray(format="rgb48le") @ _LUMA
