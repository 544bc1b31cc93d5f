"""The words that a cell may use for no value, a yes or no, a sex or a level."""

import re
from collections.abc import Callable, Mapping

from sitefit.domain.feature import Feature

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "-", "--", "."}
)
ANSWERS = dict.fromkeys(("yes", "y", "true", "checked"), 1.0)
ANSWERS |= dict.fromkeys(("no", "n", "false", "unchecked"), 0.0)
_POSITIVE = ("1", "t", "positive", "pos", "detected", "present")
_NEGATIVE = ("0", "f", "negative", "neg", "not detected", "undetected", "absent")
TRUTH = ANSWERS | dict.fromkeys(_POSITIVE, 1.0) | dict.fromkeys(_NEGATIVE, 0.0)
SEX = dict.fromkeys(("m", "male", "man"), "male") | dict.fromkeys(("f", "female", "woman"), "female")
# Value labels that stand for the lack of a value.
NO_VALUE = re.compile(
    r"(system |user )?missing( data| value)?|unknown|refused|declined|no (data|answer|result|response)"
    r"|(do not|don't) know|not (measured|done|recorded|known|available|applicable|assessed|tested|taken"
    r"|stated|asked|answered|collected|documented|reported|performed|obtained)"
)
_STAND_IN = re.compile(r"-?(9+[6-9]|77+|88+|666+)(\.9+)?")


def stands_in(code: str, labels: Mapping[str, str]) -> bool:
    """Whether one of a number's labelled codes is no measurement, such as 999 for "Too ill".

    "99 or older" is a value, and so is -1 on a scale that passes through 0.
    """
    suspect = _STAND_IN.fullmatch(code) or (code.startswith("-") and "0" not in labels)
    return bool(suspect) and code.lstrip("-") not in labels[code]


def bare_label(code: str, label: str) -> str:
    """Without the code that some programs put first, as in "1. Male"."""
    return re.sub(rf"^[(\[]?{re.escape(code)}\s*[-.=:,)\]]\s*(?=[^\W\d])", "", label)


def level_words(feature: Feature, word: Callable[[str], str]) -> dict[str, float]:
    """Every word for each of a feature's levels. `word` gives the key by which a cell is matched."""
    if feature.kind != "categorical":
        sex = SEX.get(word(feature.name).removeprefix("sex_").removeprefix("is_").removesuffix("_sex"))
        if sex:
            return TRUTH | {key: float(meaning == sex) for key, meaning in SEX.items()}
        # Under such a name F means female, and nothing says whether the model's 1 does.
        about_sex = re.search("sex|gender", feature.name, re.IGNORECASE)
        return {key: truth for key, truth in TRUTH.items() if not (about_sex and key in SEX)}
    own = {word(level): float(index) for index, level in enumerate(feature.levels)}
    for synonyms in (SEX, TRUTH):
        meant = {synonyms[level]: index for level, index in own.items() if level in synonyms}
        graded = synonyms is TRUTH and len(own) > 2 and not own.keys().isdisjoint("01")
        if len(meant) == 2 and not graded:
            return {key: meant[meaning] for key, meaning in synonyms.items()} | own
    return own
