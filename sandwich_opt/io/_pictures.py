"""Sets of frames from folders of images, and from videos."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._modeling.checks import Array, InputError
from ._files import library, reading, require_size
from ._stacks import Sets

_STACKS = {".gif", ".tif", ".tiff", ".png", ".webp"}  # these can hold several frames
_IMAGES = _STACKS | {".jpg", ".jpeg", ".mpo", ".bmp", ".pgm", ".ppm"}
_VIDEOS = {".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".m4v"}
PICTURE_SUFFIXES = _IMAGES | _VIDEOS
_SUBFILE = 254  # the TIFF tag whose lowest bit marks a preview
_LUMA = np.array([0.299, 0.587, 0.114])  # as Pillow weighs red, green and blue


def read_pictures(root: Path, size: tuple[int, int] | None) -> Sets:
    members: dict[Path, list[Path]] = {}
    others, notes = [], []
    for file in _walk(root):
        if file.suffix.lower() in PICTURE_SUFFIXES:
            is_clip = file == root or _is_clip(file, len(file.relative_to(root).parts))
            members.setdefault(file if is_clip else file.parent, []).append(file)
        else:
            others.append(file.relative_to(root))
    places = [place.relative_to(root) for place in members]
    if not places:
        raise InputError("it holds no images or videos.")
    depth = len(places[0].parts)
    if odd := [str(place) for place in places if len(place.parts) != depth or depth > 2]:
        raise InputError(f"the sets must all lie as class/set, or all as set; see {odd[0]!r}.")
    if others:
        notes = [f"skipped {len(others)} files that are not images or videos, such as {others[0]}"]
    labels = np.array([place.parts[0] for place in places]) if depth == 2 else None
    ids = [place.as_posix() if depth else root.name for place in places]
    return Sets(list(_frames(root, list(members.values()), size)), labels, ids, None, notes)


def _frames(root: Path, groups: list[list[Path]], size: tuple[int, int] | None) -> Iterator[Array]:
    total, first_size = 0, size
    for group in groups:
        frames = []
        for file in group:
            with reading(file, "an image or a video"):
                for picture in _pictures(file):
                    first_size = first_size or picture.size
                    if not size and picture.size != first_size:
                        raise InputError(
                            f"it is {picture.width}×{picture.height}, but earlier frames are "
                            f"{first_size[0]}×{first_size[1]}. Set `size`."
                        )
                    frames.append(np.asarray(picture.resize(first_size)))
                    total += frames[-1].nbytes
                    require_size(root, total)
        if not frames:
            raise InputError(f"{group[0]} has no frames.")
        yield np.array(frames)


def _walk(path: Path, depth: int = 0) -> Iterator[Path]:
    """The files, also through links, but no deeper than a wrong layout needs to show itself."""
    if not path.is_dir():
        yield path
    elif depth <= 4:
        for entry in sorted(path.iterdir(), key=lambda entry: (_natural(entry.name), entry)):
            if not entry.name.startswith((".", "__MACOSX")):
                yield from _walk(entry, depth + 1)


def _natural(name: str) -> list[Any]:
    """Sorts frame2 before frame10."""
    return [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", name.lower()))]


def _is_clip(file: Path, depth: int) -> bool:
    """A video is a set of its own. So is a stack of images, unless it lies in a set's folder."""
    if file.suffix.lower() not in _STACKS or depth > 2:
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
