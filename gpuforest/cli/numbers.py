"""Text to numbers. A value that is not one becomes null, and the caller decides what that means."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli.reading import Reading

# With the marks of no width that come along when text is copied from a page or files are joined.
SPACES = " \t\r\n\xa0\u2009\u202f\u3000\u200b\u200e\u200f\ufeff"
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
CODE = r"0[0-9]+"

_GROUP_MARKS = ",.' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_DIGITS = (
    rf"(?:[0-9]{{1,3}}(?:[{_GROUP_MARKS}][0-9]{{2}})*(?:[{_GROUP_MARKS}][0-9]{{3}})+|[0-9]*)"
    r"(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?"
)
_MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_SIGN = f"[-+{_MINUS}]?"
_SYMBOL = "(?:[ \N{NO-BREAK SPACE}]?[$€£¥₹%][ \N{NO-BREAK SPACE}]?)?"
# A number in any convention: 1,5 and 1.234,5 and $1,200 and 12% and (45) and '12'.
_DRESSED = rf"""(?:["'(]|=")?{_SIGN}{_SYMBOL}{_SIGN}{_DIGITS}{_SYMBOL}["')-]?"""
# 12 kg and 12kg and 1.5GB and <0.5 and R$ 12 and USD 1.50, but not the codes 12A, E11.9 or ABC 123.
_WITH_WORD = (
    rf"{_SIGN}{_DIGITS}(?: [^0-9 ]{{1,10}}|[a-zµ°][^0-9 ]{{0,5}}|[.,][0-9]+[A-Z]{{1,3}})"
    rf"|(?:[<>~≤≥]=?|[A-Z]{{1,2}}\$) ?{_SIGN}{_DIGITS}|[A-Z]{{3}} ?{_SIGN}{_DIGITS}[.,][0-9]{{2}}"
)
_ORDINAL = "[0-9]+(?:st|nd|rd|th)"
_GROUPED_BY_DOTS = re.compile(r"-?(?:0|[1-9][0-9]{0,2}(?:\.[0-9]{3})?)")


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def parse_numbers(texts: pa.Array, reading: Reading) -> pa.Array:
    """int64 if every number is written as an integer that fits, so none loses digits."""
    for minus in _MINUS:
        texts = pc.replace_substring(texts, minus, "-")
    for unit in filter(None, reading.unit or ()):
        mark = f"[{SPACES}]*{re.escape(unit)}[{SPACES}]*"
        texts = pc.replace_substring_regex(texts, f"^([+-]?){mark}|{mark}$", r"\1")
    if reading.thousands:
        mark = f"[{SPACES}]" if reading.thousands in SPACES else re.escape(reading.thousands)
        is_grouped = matches(
            texts, rf"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{2}})*({mark}[0-9]{{3}})+([.,][0-9]*)?"
        )
        texts = pc.if_else(is_grouped, pc.replace_substring_regex(texts, mark, ""), texts)
    if reading.decimal == ",":
        texts = pc.if_else(pc.match_substring(texts, "."), None, texts)
        texts = pc.replace_substring(texts, ",", ".")
    texts = pc.utf8_ltrim(pc.if_else(matches(texts, NUMBER), texts, None), "+")
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return texts.cast(pa.float64())


def looks_numeric(texts: pa.Array, allows_words: bool) -> pa.Array:
    """Whether a person would call each value a number. With `allows_words`, 12 kg is one."""
    pattern = f"{_DRESSED}|{_WITH_WORD}" if allows_words else _DRESSED
    has_digits = pc.and_not(pc.match_substring_regex(texts, "[0-9]"), matches(texts, _ORDINAL))
    return pc.and_(matches(texts, pattern), has_digits)


def may_group_by_dots(texts: Iterable[str]) -> bool:
    """As in 950 and 1.200. Decimals would be written 950.000 and 1.200, or else 950 and 1.2."""
    has_whole = has_padded = False
    for text in texts:
        if not _GROUPED_BY_DOTS.fullmatch(text):
            return False
        has_whole |= "." not in text and text != "0"
        has_padded |= "." in text and text.endswith("0")
    return has_whole and has_padded


def advice_on_number(text: str) -> str:
    """The option under which this value would be read."""
    found = re.fullmatch(
        rf"{_SIGN}([^0-9]*?){_SIGN}([0-9](?:[0-9{_GROUP_MARKS}eE+-]*[0-9])?)([^0-9]*)", text
    )
    if not found or text.startswith("#"):  # a spreadsheet's #DIV/0!
        return "If it marks a missing value, pass it with --missing."
    if unit := (found[1] + found[3]).strip(SPACES):
        if unit in ("''", '""'):
            return "If those marks are quotes, pass --quote."
        is_code = found[1].islower() or re.fullmatch("[A-Z]", found[1])  # V57 is not 57
        if re.search("[-+()<>~≤≥]", unit) or (found[1] and found[3]) or is_code:
            return "Write it as a plain number."
        return f"To drop the {unit!r}, pass --unit {unit!r}."
    marks = re.findall(f"[{_GROUP_MARKS}]", found[2])
    if len(set(marks)) > 1:
        return (
            f"Pass --thousands {marks[0]!r} --decimal {marks[-1]!r} if that is how it is written."
        )
    if marks == [","] or marks == ["."]:
        if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", found[2]):
            return (
                f"Pass --decimal {marks[0]!r} or --thousands {marks[0]!r}, whichever that mark is."
            )
        return f"If that is a decimal mark, pass --decimal {marks[0]!r}."
    return f"If the mark groups digits, pass --thousands {marks[0]!r}." if marks else "Correct it."
