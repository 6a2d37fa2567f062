"""Which pictures may be copied into a report: drawn or generated ones, and no others.

A picture is known by its content, so a copy of a public one is public. Any picture that is not
known, such as the user's own or FairFace's, is private. So is one that a generator redrew from
another picture, which may have been.
"""

from functools import cache
from pathlib import Path

from ..files import PathLike, cache_dir, drawing_file
from ..hashing import file_hash
from . import generated_pictures, omi, valid
from .builtin import table
from .download import blob_hash
from .pairs import DATASET as PAIRS

_GENERATED = [PAIRS.repository, generated_pictures.REPOSITORY, omi.REPOSITORY]
_GENERATED.append(valid.DATASET.repository)
_hash_of_pictogram = cache(file_hash)  # a name there never gets other content


@cache
def _published() -> set[str]:
    pinned = table("downloads")
    return set(pinned.git_blob_sha1[pinned.repository.isin(_GENERATED)])


def changed_copies(*, private: bool) -> Path:
    """The folder for slightly changed copies, which are as private as their originals."""
    return cache_dir() / "changed-v1" / ("private" if private else "public")


def is_private(picture: PathLike) -> bool:
    path = Path(picture)
    if not path.is_file():
        return True
    content = file_hash(path)
    return not (
        path.parent == changed_copies(private=False)
        or drawing_file(content).exists()
        or blob_hash(path.read_bytes()) in _published()
        or content in map(_hash_of_pictogram, cache_dir().glob("pictograms/*.png"))
    )
