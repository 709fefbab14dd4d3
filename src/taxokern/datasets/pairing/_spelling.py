"""Match ids that two files spell differently, such as ``AB.007`` and ``ab-7-01A``."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from taxokern._messages import count, warn
from taxokern.exceptions import InputError

_Words = tuple[str, ...]
_WORD = re.compile(r"\d+|[^\W\d_]+")
_DECIMAL_ZEROS = re.compile(r"(?<=\d)\.0+$")
# How many words of a prefix are tried. None stands for a prefix of any length.
_PREFIX_LENGTHS = (0, 1, 2, 3, None)


def near_matches(left: Iterable[str], right: Iterable[str]) -> list[tuple[str, str]]:
    """Return pairs of a left and a right id, among the ids that have no exact match.

    Ids are compared as runs of letters and runs of digits, without case or leading zeros. One
    file may also add a prefix or a suffix: the kind that matches the most ids applies to all.
    """
    left, right = dict.fromkeys(left), dict.fromkeys(right)
    if left.keys() <= right.keys() or right.keys() <= left.keys():
        return []
    lefts = {name: _words(name) for name in left if name not in right}
    rights = {name: _words(name) for name in right if name not in left}
    found = []
    for skip in _PREFIX_LENGTHS:
        found.append(_containing(lefts, rights, skip))
        found.append([(a, b) for b, a in _containing(rights, lefts, skip)])
    return max(found, key=lambda pairs: min(len({a for a, _ in pairs}), len({b for _, b in pairs})))


def _words(name: str) -> _Words:
    words = _WORD.findall(_DECIMAL_ZEROS.sub("", name).casefold())
    return tuple(word.lstrip("0") or "0" for word in words)


def _containing(
    long: Mapping[str, _Words], short: Mapping[str, _Words], skip: int | None
) -> list[tuple[str, str]]:
    """Pair each long id with the longest short id that follows its first `skip` words."""
    spellings: dict[_Words, list[str]] = {}
    for name, words in short.items():
        spellings.setdefault(words, []).append(name)
    sizes, pairs = sorted({*map(len, spellings)} - {0}, reverse=True), []
    for name, words in long.items():
        for size in sizes:
            part = words[-size:] if skip is None else words[skip : skip + size]
            if part in spellings:
                pairs += [(name, other) for other in spellings[part]]
                break
    return pairs


def respelled(
    left: Collection[str],
    right: Collection[str],
    sources: tuple[object, object],
    match_ids: bool,
    can_repeat: tuple[bool, bool],
) -> list[tuple[str, str]]:
    """Return the near matches if `match_ids`. Otherwise point them out, and return none.

    `can_repeat` says, for each side, whether several of its ids may match one id of the other.
    """
    if not (pairs := near_matches(left, right)):
        return []
    a, b = pairs[0]
    example = f"{a!r} in {sources[0]} and {b!r} in {sources[1]} differ {_difference(a, b)}"
    clash = _merged_ids(pairs, sources, can_repeat)
    if match_ids and not clash:
        warn(f"--match-ids matched {count(len(pairs), 'id')}. For example, {example}.")
        return pairs
    advice = clash or "If they are the same item, add --match-ids."
    message = f"The spelling differs for {count(len(pairs), 'id')}: {example}. {advice}"
    if match_ids or {*left}.isdisjoint(right):
        raise InputError(message, option="match_ids")
    warn(message)
    return []


def _merged_ids(
    pairs: list[tuple[str, str]], sources: tuple[object, object], can_repeat: tuple[bool, bool]
) -> str:
    """Return a sentence on two ids of one file that match the same id but must not, or ""."""
    partners = [Counter(pair[side] for pair in pairs) for side in (0, 1)]
    for pair in pairs:
        for side, other in (0, 1), (1, 0):
            is_tangled = partners[side][pair[side]] > 1
            if partners[other][pair[other]] > 1 and (is_tangled or not can_repeat[side]):
                first, second, *_ = (p[side] for p in pairs if p[other] == pair[other])
                return (
                    f"Both {first!r} and {second!r} in {sources[side]} would match "
                    f"{pair[other]!r}. Remove one of them, or spell the ids alike."
                )
    return ""


def _difference(a: str, b: str) -> str:
    """Say how two ids that nearly match differ."""
    short, long = sorted((_words(a), _words(b)), key=len)
    if short != long:
        if long[: len(short)] == short:
            return "by a suffix"
        return "by a prefix" if long[-len(short) :] == short else "by a prefix and a suffix"
    if a.casefold() == b.casefold():
        return "in case"
    if _DECIMAL_ZEROS.sub("", a) == _DECIMAL_ZEROS.sub("", b):
        return "by a decimal point"
    if _WORD.findall(a.casefold()) == _WORD.findall(b.casefold()):
        return "in punctuation"
    return "in leading zeros"
