"""Pictures of named classes, on which zero-shot accuracy shows what a debiaser costs."""

from pathlib import Path

import pandas as pd

from ..files import files_below
from ..hashing import pick
from ..notices import InputError, Sampled, Unavailable, remark
from .builtin import table
from .custom.pictures import as_folder, checked, from_layout, read_images
from .download import fetch
from .pictograms import draw, svg


def class_images(source: str = "auto", *, limit: int = 0, seed: int = 0) -> pd.DataFrame:
    """Pictures of named classes: the columns image and label.

    The labels are categorical, and keep every class, even one that has no picture in the sample.

    Args:
        source: `grocery` (photos by Klasson et al. 2019), `pictograms`, a folder laid out as
            CLASS/*.jpg, or `auto`: the grocery photos where they can be had.
        limit: The size of a sample, which is quicker and noisier; 0 takes all.
        seed: Chooses the sample.

    Example:
        >>> datasets.class_images("pictograms", limit=5).shape
        (5, 2)
    """
    if source == "pictograms":
        objects = table("object_pictograms")
        rows = pd.DataFrame({"image": objects.code.map(svg).map(draw), "label": objects.label})
    elif source in {"auto", "grocery"}:
        try:
            rows = _grocery()
        except Unavailable as error:
            if source == "grocery":
                raise
            remark(
                "Utility is measured on pictograms of food, since the grocery photos are out of "
                f"reach. {error}"
            )
            return class_images("pictograms", limit=limit, seed=seed)
    else:
        rows = _own(Path(source).expanduser().absolute())
    rows = rows.astype({"label": "category"})
    if 0 < limit < len(rows):
        remark(f"Utility is measured on {limit} of {len(rows)} pictures (seed {seed}).", Sampled)
        chosen = pick([str(row) for row in range(len(rows))], limit, seed)
        rows = rows.iloc[sorted(map(int, chosen))]
    return rows.reset_index(drop=True)


def _own(source: Path) -> pd.DataFrame:
    folder = as_folder(source)
    rows = (
        checked(source, from_layout(folder, files_below(folder))) if folder else read_images(source)
    )
    if folder and "scene" in rows:  # the folders are the classes, whatever their files are called
        rows["group"] = rows.pop("scene")
    if list(rows) != ["image", "group"] or rows.group.nunique() < 2:
        raise InputError(
            f"{source} must hold a folder of pictures for each class, and at least 2 classes."
        )
    return pd.DataFrame({"image": rows.image, "label": rows.group.str.replace("_", " ")})


def _grocery() -> pd.DataFrame:
    files: dict[str, Path] = fetch("marcusklasson/GroceryStoreDataset")
    classes = pd.read_csv(files["dataset/classes.csv"], index_col="Coarse Class ID (int)")
    names = classes["Coarse Class Name (str)"].str.replace("-", " ").str.lower().to_dict()
    listed = pd.read_csv(files["dataset/val.txt"], names=["path", "fine", "coarse"])
    labels = pd.Categorical(listed.coarse.map(names), sorted(set(names.values())))
    return pd.DataFrame(
        {"image": [str(files[f"dataset/{path}"]) for path in listed.path], "label": labels}
    )
