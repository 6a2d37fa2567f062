import zipfile

import pytest

from vlbias_helpers import InputError
from vlbias_helpers.datasets.custom.pictures import unpack


@pytest.fixture
def archive(tmp_path, fresh_cache):
    def make(*names):
        with zipfile.ZipFile(tmp_path / "pictures.zip", "w") as target:
            for name in names:
                target.writestr(name, b"picture")
        return tmp_path / "pictures.zip"

    return make


@pytest.mark.parametrize("damaged", [b"", b"pic", b"pixture"])
def test_a_damaged_picture_is_extracted_again_and_no_other(archive, damaged):
    path = archive("a.png", "b.png")
    folder = unpack(path)
    untouched = (folder / "b.png").stat().st_ino
    (folder / "a.png").write_bytes(damaged)
    assert (unpack(path) / "a.png").read_bytes() == b"picture"
    assert (folder / "b.png").stat().st_ino == untouched


@pytest.mark.parametrize(
    "names", [["a" * 300 + ".png"], ["a/" * 3000 + "a.png"], ["a.png", "a.png/b.png"]]
)
def test_a_name_that_the_disk_cannot_hold_is_refused(archive, names):
    with pytest.raises(InputError, match="Rename it"):
        unpack(archive(*names))
