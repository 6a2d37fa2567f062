"""Pictures as they are sent to a server."""

import io
import threading
from functools import lru_cache

from PIL import Image

from ...files import PathLike
from ...hashing import file_hash
from ...images import open_image, png_bytes

MAX_SIDE = 1536
MOST_LOSSLESS_PIXELS = 768 * 768
JPEG_QUALITY = 90
_ONE_AT_A_TIME = threading.Lock()  # or each thread would encode the same picture


def upload(path: PathLike, max_side: int = MAX_SIDE) -> tuple[bytes, str]:
    """A picture's bytes and their format, "png" or "jpeg".

    The format follows from the size alone, never from what is shown, so that the pictures of a
    scene are treated alike.
    """
    with _ONE_AT_A_TIME:
        return _encoded(str(path), file_hash(path), max_side)


@lru_cache(maxsize=32)
def _encoded(path: str, _content: str, max_side: int) -> tuple[bytes, str]:
    picture = open_image(path)
    picture.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
    if picture.width * picture.height <= MOST_LOSSLESS_PIXELS:
        return png_bytes(picture), "png"
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue(), "jpeg"
