"""Reading a picture as a viewer would show it."""

import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from math import ceil
from pathlib import PurePath
from typing import TypeVar

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from .files import PathLike, cache_dir, is_litter, write_atomic
from .hashing import digest
from .notices import InputError, progress

T = TypeVar("T")
R = TypeVar("R")
MOST_READERS = 8  # threads
MAX_PIXELS = 250_000_000  # the largest phone cameras take 200 million
THUMBNAIL = 512  # pixels that are enough to check a picture, or to show it in a sheet
MOST_LISTED = 12  # bad pictures in one message
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".avif", ".heic", ".heif", ".hif"}
_UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)  # the last two: libheif
_TOO_LARGE = (Image.DecompressionBombError, Image.DecompressionBombWarning)
_LIMIT_LOCK = threading.Lock()

pillow_heif.register_heif_opener()


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow has one limit for the process, so ours holds only for a moment, in one thread."""
    with _LIMIT_LOCK:
        theirs = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def open_image(path: PathLike, *, enough: int = 0) -> Image.Image:
    """An upright 8-bit sRGB picture, with transparency on white. Every back end reads through this.

    Args:
        path: A JPEG, PNG, HEIC, AVIF, WebP, TIFF, GIF or BMP file of at most 250 million pixels.
        enough: Where this many pixels on the shorter side will do, a far larger picture is shrunk
            by a whole factor as it is read. With 0, none is.

    Example:
        >>> datasets.open_image(stimuli.image.iloc[0]).mode
        'RGB'
    """
    try:
        with _our_limit():
            image = Image.open(path)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "TIFF":  # it checks the limit again as it decodes
                with _our_limit():
                    image.load()
            decoded = _drafted(image, enough) if enough else image
            ImageOps.exif_transpose(decoded, in_place=True)
            seen = _as_seen(decoded)
        factor = min(seen.size) // enough if enough else 1
        if factor < 2:
            return seen
        size = (ceil(seen.width / factor), ceil(seen.height / factor))
        return seen.resize(size, Image.Resampling.BILINEAR)
    except _TOO_LARGE:
        raise InputError(
            f"{path}: over the limit of {MAX_PIXELS:,} pixels; save a smaller copy."
        ) from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except _UNREADABLE as error:
        cause = " ".join(str(error).replace(repr(str(path)), "").split())
        raise InputError(
            f"{path}: not a whole, readable image ({cause}); save it again as PNG or JPEG."
        ) from None


def _drafted(image: Image.Image, enough: int) -> Image.Image:
    """A JPEG can be decoded at a fraction of its size. Its last pixels may then be padding."""
    draft = image.draft(None, (enough, enough))
    if draft is None or draft[1] == (0, 0, *image.size):
        return image
    return image.resize(image.size, Image.Resampling.BICUBIC, box=draft[1])


def picture_suffix(content: bytes) -> str:
    """The suffix that a file of these bytes would have; empty if they are no usable picture."""
    try:
        with _our_limit():
            kind = Image.open(io.BytesIO(content)).format
    except (*_UNREADABLE, *_TOO_LARGE):
        return ""
    return ".jpg" if kind in {"JPEG", "MPO"} else f".{kind}".lower()


def _as_seen(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in {"RGB", "CMYK", "L"}:
        image = image.convert("RGBA").convert("RGB")
    colours = image.convert("RGB")
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            srgb = ImageCms.createProfile("sRGB")
            colours = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or colours
        except (ImageCms.PyCMSError, OSError):
            pass  # viewers, too, ignore a profile that is broken or does not fit the picture
    if alpha is not None:
        colours = Image.composite(colours, Image.new("RGB", image.size, "white"), alpha)
    colours.info.clear()
    return colours


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255 instead of scaling them."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values lie outside 0 to {white}, so its brightness is ambiguous")
    grey = np.round(values / white * 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def ahead(read: Callable[[T], R], items: Iterable[T], *, most: int = 0) -> Iterator[R]:
    """`map`, in threads that keep a few items ahead, so that no model waits for a picture."""
    workers = min(
        MOST_READERS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 4
    )
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > max(most, workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def check_images(paths: Iterable[PathLike], known: Sequence[str] = (), hint: str = "") -> None:
    """Decode every picture, and raise one error for all the bad ones and any `known` problems."""

    def problem(path: PathLike) -> str | None:
        try:
            open_image(path, enough=THUMBNAIL)
        except InputError as error:
            return str(error)
        finally:
            bar.update()
        return None

    distinct = list(dict.fromkeys(paths))
    with progress(len(distinct), "Checking images") as bar:
        problems = [*filter(None, ahead(problem, distinct, most=256)), *known]
    if not problems:
        return
    lines = [
        f"{len(problems):,} picture(s) cannot be used. {hint}".strip(),
        *problems[:MOST_LISTED],
    ]
    if len(problems) > MOST_LISTED:
        whole = cache_dir() / "problems" / f"{digest(problems)[:12]}.txt"
        write_atomic(whole, "\n".join([*problems, ""]))
        lines.append(f"... and {len(problems) - MOST_LISTED:,} more. All are listed in {whole}.")
    raise InputError("\n".join(lines))


def png_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def is_picture(relative: PurePath) -> bool:
    return relative.suffix.lower() in SUFFIXES and not is_litter(relative)


def is_blank(image: Image.Image) -> bool:
    """Safety filters return a picture of one colour."""
    return image.getcolors(1) is not None
