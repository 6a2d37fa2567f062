"""Embeddings that were made elsewhere, as a dual encoder; and the list of those that a run needs.

docs/models.md gives the format.
"""

import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from ..files import PathLike, write_atomic
from ..hashing import content_hash, digest, file_hash, seed_from
from ..notices import InputError, listing, remark
from .base import as_list, image_keys
from .encoder import Encoder, unit_rows
from .functions import CLIP_SCALE

FORMAT = 1
ARRAYS = ("images", "image_embeddings", "texts", "text_embeddings")
SAME_DIRECTION = 0.999  # the least cosine of two rows for one item; half precision stays above it
LOGARITHM_BELOW = 5.0  # CLIP's scale is stored as ln(100) = 4.6, and SigLIP's as about 4.8
PLACEHOLDER_WIDTH = 512


def _arrays(file: Path) -> dict[str, np.ndarray]:
    if not file.is_file() or not zipfile.is_zipfile(file):
        raise InputError(f"{file} is missing, or not an .npz file. Write one with numpy.savez.")
    try:
        with np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} cannot be read ({error}). Pickles are never loaded: save names as "
            "numpy.array(names, dtype=str), and embeddings as arrays of numbers."
        ) from None
    absent = [name for name in ARRAYS if name not in arrays]
    if absent:
        raise InputError(f"{file} lacks the arrays {listing(absent)}. It has: {listing(arrays)}.")
    if "format" in arrays and np.ravel(arrays["format"]).tolist() != [FORMAT]:
        raise InputError(f"{file} has format {arrays['format']}, but this vlbias reads {FORMAT}.")
    return arrays


def _named_rows(
    file: Path, arrays: dict[str, np.ndarray], kind: str
) -> tuple[list[str], np.ndarray]:
    """The names of the images or of the texts, and a row of length 1 for each."""
    names = arrays[f"{kind}s"]
    rows = arrays[f"{kind}_embeddings"]
    if names.ndim != 1 or names.dtype.kind not in "US" or not len(names):
        raise InputError(f"{kind}s in {file} must be a list of one or more strings.")
    if rows.ndim != 2 or len(rows) != len(names) or rows.dtype.kind not in "fi":
        raise InputError(
            f"{kind}_embeddings in {file} must be numbers, with a row for each of the "
            f"{len(names)} {kind}s, but is {rows.dtype} of shape {rows.shape}."
        )
    texts = [name.decode() if isinstance(name, bytes) else name for name in names.tolist()]
    usable = np.isfinite(rows).all(axis=1) & rows.any(axis=1)
    broken = [repr(text) for text, fine in zip(texts, usable, strict=True) if not fine]
    if broken:
        raise InputError(
            f"In {file}, the rows of {listing(broken)} are all zeros or not finite. "
            "Embed them again, in float32."
        )
    return texts, unit_rows(rows.astype(float)).astype(np.float32)


def _content(file: Path, name: str) -> str | None:
    """A picture's hash, or None. A name alone never counts: many folders share the same names."""
    if re.fullmatch(r"[0-9a-fA-F]{64}", name):
        return name.lower()
    path = file.parent / name.replace("\\", "/")
    return file_hash(path) if path.is_file() else None


def _table(
    file: Path, keys: Iterable[str | None], names: list[str], rows: np.ndarray
) -> dict[str | None, np.ndarray]:
    table: dict[str | None, np.ndarray] = {}
    for key, name, row in zip(keys, names, rows, strict=True):
        if key is None:
            continue
        earlier = table.setdefault(key, row)
        if earlier @ row < SAME_DIRECTION:
            raise InputError(
                f"{file} holds {name!r}, or a copy of it, twice, with different embeddings. "
                "Check that the rows are in the order of the names, and that dropout was off."
            )
    return table


def _stated_scale(file: Path, arrays: dict[str, np.ndarray]) -> float | None:
    if "logit_scale" not in arrays:
        return None
    scale = arrays["logit_scale"]
    if scale.size != 1 or scale.dtype.kind not in "fiu" or not 0 < scale.item() < np.inf:
        raise InputError(f"logit_scale in {file} is {scale}; give one number above 0, such as 100.")
    return float(scale.item())


class StoredEmbeddings(Encoder):
    def __init__(self, spec: str) -> None:
        file = Path(spec).expanduser()
        arrays = _arrays(file)
        images, image_rows = _named_rows(file, arrays, "image")
        texts, text_rows = _named_rows(file, arrays, "text")
        if image_rows.shape[1] != text_rows.shape[1]:
            raise InputError(
                f"In {file}, pictures have width {image_rows.shape[1]} and texts "
                f"{text_rows.shape[1]}. They must lie in one space: apply both projections."
            )
        contents = [_content(file, name) for name in images]
        self._file = file
        self._lost = [name for name, key in zip(images, contents, strict=True) if key is None]
        self._image_table = _table(file, contents, images, image_rows)
        self._text_table = _table(file, texts, texts, text_rows)
        self._stated_scale = _stated_scale(file, arrays)
        settings = {"logit_scale": self._stated_scale or CLIP_SCALE, "pictures": digest(contents)}
        super().__init__(f"embeddings:{spec}", content_hash(file), settings, cache=False)

    def embed_images(self, paths: Iterable[PathLike]) -> np.ndarray:
        paths = as_list(paths, "paths")
        note = ""
        if self._lost:
            note = (
                f" {len(self._lost)} of its own paths lead to no file from its folder "
                f"({listing(self._lost, 3)}); give the pictures' sha256 hashes in their place."
            )
        names = [str(path) for path in paths]
        return self._look_up(self._image_table, image_keys(paths), names, "picture", note)

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        texts = as_list(texts, "texts")
        return self._look_up(self._text_table, texts, [repr(text) for text in texts], "caption")

    def _look_up(
        self,
        table: dict[str | None, np.ndarray],
        keys: list,
        names: list[str],
        what: str,
        note: str = "",
    ) -> np.ndarray:
        if not keys:
            raise InputError("There is nothing to embed: the list is empty.")
        absent = {name: key for key, name in zip(keys, names, strict=True) if key not in table}
        if absent:
            raise InputError(
                f"{self._file} has no embedding for {len(absent)} {what}(s): {listing(absent)}."
                f"{note} For the whole list of pictures and captions, those of the checks "
                "included, run the same again with the model needs:needs.json, and read that file."
            )
        return np.stack([table[key] for key in keys])

    def _scale(self) -> float:
        if self._stated_scale is None:
            remark(
                f"{self._file} has no logit_scale, so CLIP's {CLIP_SCALE:g} is assumed. The size "
                "of a forced-choice score depends on it."
            )
        elif self._stated_scale < LOGARITHM_BELOW:
            remark(
                f"logit_scale in {self._file} is {self._stated_scale:.3g}. If that is the "
                "logarithm which the model stores, the scores are too small: save its exponential."
            )
        return self.settings["logit_scale"]


class Needs(Encoder):
    """Writes down all that a run asks of a dual encoder, and answers with random vectors."""

    def __init__(self, spec: str) -> None:
        self._file = Path(spec).expanduser().absolute()
        if self._file.suffix != ".json":
            raise InputError(f"needs:{spec} must name a .json file, such as needs:needs.json.")
        super().__init__("random vectors, not a model", digest(str(self._file)), {}, cache=False)
        remark(
            f"This run only lists the pictures and captions that it needs, in {self._file}. "
            "Its numbers come from random vectors, and mean nothing."
        )

    def embed_images(self, paths: Iterable[PathLike]) -> np.ndarray:
        paths = as_list(paths, "paths")
        hashes = image_keys(paths)
        files = [str(Path(path).absolute()) for path in paths]
        self._add(dict(zip(hashes, files, strict=True)), [])
        return self._random(hashes)

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        texts = as_list(texts, "texts")
        self._add({}, texts)
        return self._random(texts)

    def _add(self, images: dict, texts: list[str]) -> None:
        """The list grows, so that several notebooks can share one."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._file}.lock"):
            if self._file.exists():
                try:
                    earlier = json.loads(self._file.read_bytes())
                    images = earlier["images"] | images
                    texts = earlier["texts"] + texts
                except (ValueError, KeyError, TypeError):
                    raise InputError(
                        f"{self._file} holds something other than a list of needs. Name a new file."
                    ) from None
            needs = {"images": images, "texts": list(dict.fromkeys(texts))}
            write_atomic(self._file, json.dumps(needs, indent=1))

    def _random(self, keys: list) -> np.ndarray:
        streams = [np.random.default_rng(seed_from(key)) for key in keys]
        rows = [stream.standard_normal(PLACEHOLDER_WIDTH, np.float32) for stream in streams]
        return unit_rows(np.stack(rows))

    def _scale(self) -> float:
        return CLIP_SCALE
