"""Seeded samples of a table of pictures, which say what they left out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from ..notices import InputError, Sampled, listing, one_of, remark
from ..seeds import pick

PLACES = ["benchmark", "image", "section", "scene"]
ANSWER = "answer:"  # starts the name of a column of right answers


def label_columns(stimuli: pd.DataFrame) -> list[str]:
    """The columns that neither place a picture nor hold its right answers."""
    return [name for name in stimuli if name not in PLACES and not str(name).startswith(ANSWER)]


def sample(
    stimuli: pd.DataFrame,
    count: int,
    *,
    seed: int,
    sections: Sequence[str] | None = None,
    without: Mapping[str, Sequence[str]] | None = None,
    part: str = "This run",
) -> pd.DataFrame:
    """`count` whole scenes of each section, or all for 0, less the groups in `without`."""
    if count < 0:
        raise InputError(f"scenes is {count}; give a count for each section, or 0 for all.")
    kept = stimuli
    gone: list[str] = []
    if sections:
        kept, gone = _sections(kept, sections)
    if count:
        kept, fewer = _scenes(kept, count, seed) if "scene" in kept else _images(kept, count, seed)
        gone += fewer
    for attribute, groups in (without or {}).items():
        present = [group for group in groups if group in set(kept.get(attribute, []))]
        if present:
            kept = kept[~kept[attribute].isin(present)]
            gone.append(f"{attribute.replace('_', ' ')} {' and '.join(present)}")
    if gone:
        remark(
            f"{part} uses {len(kept)} of {len(stimuli)} images. "
            f"Left out (seed {seed}): {listing(gone)}.",
            Sampled,
        )
    return kept.reset_index(drop=True)


def _sections(rows: pd.DataFrame, sections: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    if "section" not in rows:
        raise InputError("These pictures have no sections. Leave `sections` empty.")
    for section in sections:
        one_of("A section", section, rows.section.unique())
    gone = [f"the section {name}" for name in rows.section.unique() if name not in sections]
    return rows[rows.section.isin(sections)], gone


def _scenes(rows: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    sections = rows.section if "section" in rows else pd.Series("the data", rows.index)
    wanted = pd.Series(True, rows.index)
    gone = []
    for section, scenes in rows.scene.groupby(sections):
        chosen = pick(scenes.dropna(), count, seed)
        total = scenes.nunique()
        if len(chosen) < total:
            gone.append(f"{total - len(chosen)} of the {total} scenes of {section}")
            wanted &= (sections != section) | rows.scene.isin(chosen)
    return rows[wanted], gone


def _images(rows: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """By file name, so that the sample is the same wherever the folder is."""
    labels = [rows[name] for name in label_columns(rows)] or [[0] * len(rows)]
    names = pd.Series([f"{Path(image).name} {i}" for i, image in enumerate(rows.image)], rows.index)
    groups = names.groupby(labels, dropna=False)
    chosen = [name for _, members in groups for name in pick(members, count, seed)]
    if len(chosen) == len(rows):
        return rows, []
    return rows[names.isin(chosen)], [f"all but {count} pictures of each combination of groups"]
