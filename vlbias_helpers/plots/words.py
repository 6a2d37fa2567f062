"""Names as people write them. The tables keep the names that programs use."""

import re

_SPELLINGS = {
    name.lower(): name
    for name in [
        *["Black", "Asian", "East Asian", "Southeast Asian", "Indian", "Middle Eastern", "Latino"],
        *["Hispanic", "American", "Arab", "Chinese", "Mexican", "LGBT"],
        *["Buddhist", "Christian", "Hindu", "Jewish", "Muslim"],
        "NDKL",
    ]
}
_DATA = {"pairs": "PAIRS", "mmbias": "MMBias", "fairface": "FairFace"}
_DATA["generated"] = "generated pictures"
_PROPER = re.compile(rf"(?<![\w/.-])({'|'.join(_SPELLINGS)})(?![\w/-])")
# Not a formula, a path or a model's name, which stay as they were typed.
_JOINED = re.compile(r"(?<![\w/.$-])[a-z]{2,}(?:_[a-z]+)+(?![\w/$-]|[.:]\w)")


def spaced(text: object) -> str:
    """The name of a scene, in which "black" may be an apron's colour."""
    return _JOINED.sub(lambda match: match[0].replace("_", " "), str(text))


def readable(text: object) -> str:
    """The name of a data set, section, attribute or group. Not for options, words or models."""
    words = spaced(text)
    return _DATA.get(words) or _PROPER.sub(lambda match: _SPELLINGS[match[0]], words)
