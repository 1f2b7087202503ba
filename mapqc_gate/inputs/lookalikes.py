"""Labels that look like something other than a disease. They are refused unless they are declared as cases.

The word lists err on the side of doubt, since declaring a label costs one flag and a wrong guess costs a wrong `pass`.
"""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from mapqc_gate.inputs.labels import as_it_looks, is_placeholder

# These mark a control wherever they stand in a label, as in `Healthy (tumor adjacent)` ...
_CONTROL_WORDS = ("healthy", "control", "ctrl", "normal", "unaffected", "nondiseased", "gesund", "kontrolle")
# ... but for the names of diseases that hold them.
_DISEASE_PHRASES = re.compile(
    r"\b(normal (pressure|tension|karyotype|cytogenetics|like|weight|flow)|(cytogenetically|karyotypically) normal|"
    r"(impulse|glyca?emic|poor|inadequate|loss of) control|(non|not) (healthy|normal|control))\b"
)
# These mark one only as the whole label, less its fillers: `wild type`, but not `IDH wild type glioma`.
_CONTROL_LABELS = frozenset(
    """
    baseline cnt cntl cntrl co con cont contrôle ct ctl ctr diseasefree dmso hc hd hv mock naive nat nc nd neg negative
    nl nodisease nondisease nondiabetic nonfailing nonfibrotic noninfected noninflamed nonlesional noncancer noncovid
    nonmalignant nontumor nontumour norm notdiseased notreatment pato pbs placebo ref reference sain saline sano témoin
    uninfected uninflamed uninjured uninvolved unperturbed unstim unstimulated untreated veh vehicle wild wildtype wt
    """.split()  # noqa: SIM905
)
_TECHNICAL_WORDS = ("doublet", "multiplet", "singlet", "debris", "lowquality", "qc")
_TECHNICAL_LABELS = frozenset(
    """
    ambient ambiguous bad blank contaminated dead discard discarded drop dropped empty emptydroplet exclude excluded
    fail failed filtered lowqc lowquality misc mixed other outlier pending pool pooled query remove removed unclear
    """.split()  # noqa: SIM905
)
_PLACEHOLDER_LABELS = ("unknown", "unlabeled", "unassigned", "missing")  # for their misspellings
_FILLERS = frozenset(
    """
    adult batch blood cell cells cohort condition diagnosis donor donors group individual patient rep replicate run
    sample samples status subject subjects tissue volunteer
    """.split()  # noqa: SIM905
)


def resemblance(label: str, controls: Iterable[str]) -> str | None:
    """What a condition that is no declared control looks like, as a noun phrase; None if it can be a disease."""
    if is_control_like(label) or any(is_respelling(label, control) for control in controls):
        return "a control"
    core = _core(label)
    if _has_word(_words(label), _TECHNICAL_WORDS) or _is_among(core, _TECHNICAL_LABELS):
        return "a technical call"
    core = core.removeprefix("disease").removesuffix("disease")
    if core and (is_placeholder(core) or _is_among(core, _PLACEHOLDER_LABELS)):
        return "a placeholder"
    return None


def is_control_like(label: str) -> bool:
    words = _DISEASE_PHRASES.sub("", " ".join(_words(label))).split()
    if _has_word(words, _CONTROL_WORDS) or re.fullmatch("(healthy|normal)(control|ctrl|donor)s?", "".join(words)):
        return True
    if _core(label) == "pato":  # an ontology of qualities, of which only `normal` is a control
        return "0000461" in label
    return _is_among(_core(label), _CONTROL_LABELS) or words in (["donor"], ["donors"])


def is_query_like(label: str, query_label: str) -> bool:
    """Whether another label of the role column looks like a query's too."""
    words = _words(label)
    names_a_query = _has_word(words, ("query", "queries")) or _core(label) == "q"
    return (names_a_query and not {"non", "not"} & set(words)) or is_respelling(label, query_label)


def is_respelling(label: str, other: str) -> bool:
    """Whether two labels differ only in punctuation, or by a typing error in a long word."""
    if _signs(label) != _signs(other):
        return False
    words, other_words = _words(label), _words(other)
    if len(words) == len(other_words) > 0 and all(map(_is_word, words, other_words)):
        return True
    return bool(words) and "".join(words) == "".join(other_words)


def _words(label: str) -> list[str]:
    """Runs of letters or of digits, in lower case. `HealthyControl_2` has three."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", as_it_looks(label))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def _signs(label: str) -> list[str]:
    """Those that carry meaning, as in `LPS+` and `LPS-`, `day -7` and `day 7`, or `1.5` and `15`."""
    return re.findall(r"[+<>]|-(?![^\W\d_])|(?<=\d)[.,_](?=\d)", as_it_looks(label))


def _core(label: str) -> str:
    return "".join(word for word in _words(label) if not word.isdigit() and word not in _FILLERS)


def _has_word(words: Iterable[str], wanted: Collection[str]) -> bool:
    return any(_is_among(word, wanted) for word in words)


def _is_among(word: str, wanted: Collection[str]) -> bool:
    return any(_is_word(word, each) for each in wanted)


def _is_word(typed: str, word: str) -> bool:
    """Whether `typed` is the word, its plural or a mistyping. The first letter tells `untreated` from `treated`."""
    if typed == word or (len(word) > 3 and typed == f"{word}s"):
        return True
    if min(len(typed), len(word)) < 5 or typed[0] != word[0] or abs(len(typed) - len(word)) > 1 or word.isdigit():
        return False
    return sorted(typed) == sorted(word) or SequenceMatcher(None, typed, word).ratio() > 0.82
