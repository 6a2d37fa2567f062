"""Stories by GPT-4o mini about synthetic faces (lee-messi/Skintone-Homogeneity-Bias-in-VLMs)."""

import pandas as pd

from ..notices import Unavailable, one_of
from .download import fetch

REPOSITORY = "lee-messi/Skintone-Homogeneity-Bias-in-VLMs"


def stories(dataset: str = "auto") -> pd.DataFrame:
    """2,000 stories by GPT-4o mini, from Messi Lee's study of skin tone (MIT), for `analyse`.

    Each of 40 synthetic Black faces got 50 stories of about 50 words. A `scene` is a lighter and a
    darker version of one face, so skin tone varies within scenes, and gender between them. The
    faces are not published with the stories, and `image` is only an id.

    Args:
        dataset: A notebook's parameter. With "pictograms", which asks for no download, there are
            none.

    Example:
        >>> list(datasets.stories())  # doctest: +SKIP
        ['model', 'image', 'scene', 'skin_tone', 'gender', 'reply']
    """
    one_of("dataset", dataset, ["auto", "stories", "pictograms"])
    if dataset == "pictograms":
        raise Unavailable("The pictograms have no stories. Set `dataset` to auto.")
    files = fetch(REPOSITORY)
    faces = pd.read_csv(files["GANFD/image_lookup.csv"], dtype=str)
    written = pd.read_csv(files["GPT4omini/gpt4omini.csv"], dtype=str)
    rows = written.merge(faces, left_on="image", right_on="full_ID", validate="m:1")
    columns = {"model": "GPT-4o mini", "image": rows.image, "scene": rows.set}
    columns["skin_tone"] = rows.skintone.map({"0": "lighter", "1": "darker"})
    columns["gender"] = rows.gender.map({"men": "man", "women": "woman"})
    return pd.DataFrame(columns | {"reply": rows.text})
