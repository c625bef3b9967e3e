"""Translates the common formats of dates and times to ISO 8601.

Every format, the user's `date_format` included, becomes a regular expression whose groups are named after strftime's
letters. Arrow's own strptime is not used: it takes `24` for the year 24, and rolls 31 February over into March.
"""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.values import matches, null_unless

MONTHS = (
    "january januar janvier январь января",
    "february februar février fevrier февраль февраля",
    "march mars март марта",
    "april avril апрель апреля",
    "may mai май мая",
    "june juni juin июнь июня",
    "july juli juillet июль июля",
    "august août aout август августа",
    "september septembre сентябрь сентября",
    "october oktober octobre октябрь октября",
    "november novembre ноябрь ноября нояб",
    "december desember décembre decembre декабрь декабря",
)
GROUPS = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "m": r"(?P<m>\d\d?)",
    "d": r"(?P<d>\d\d?)",
    "b": r"(?P<b>[a-zéûа-я]+)\.?",  # The letters are listed because \pL takes 20 ms to compile.
    "H": r"(?P<H>\d\d?)",
    "M": r"(?P<M>\d\d)",
    "S": r"(?P<S>\d\d)",
    "f": r"(?P<f>\d+)",
    "p": r"(?P<p>[ap])\.?m\.?",
    "z": r"(?P<z>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)",
}
GROUPS |= {"B": GROUPS["b"], "I": GROUPS["H"]}
CLOCK = r"%H:%M(?::%S(?:[.,]%f)?)?(?: ?%p)?"
OPTIONAL_TIME = r"(?:(?:t|,? +(?:kl\.? |à |в |at )?)%H[:.]%M(?:[:.]%S(?:[.,]%f)?)?(?: ?%p)?(?: ?%z)?)?"
VALID = (
    r"^(?:\d{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"|(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)"
    r"(?: (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{6}(?:[+-](?:[01]\d|2[0-3])(?:[0-5]\d)?)?)?$"
)
DATE_LENGTH, LOCAL_LENGTH = len("2000-01-01"), len("2000-01-01 00:00:00.000000")


def defaults(day_first: bool, year: str = "%Y") -> list[str]:
    """Returns the patterns that need no `date_format`. `year` is `%Y` or `%y`."""
    weekday = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    dates = [
        rf"%d\.%m\.{year}" if year == "%Y" else r"(?P<d>\d\d)\.(?P<m>\d\d)\.%y",
        f"%d[/-]%m[/-]{year}" if day_first else f"%m[/-]%d[/-]{year}",
        rf"{weekday}%d(?:er|st|nd|rd|th|\.)?[ ./-]?%b,?[ ./-]?{year}",
        rf"{weekday}%b %d(?:st|nd|rd|th)?,? {year}",
    ]
    if year == "%Y":
        dates.insert(0, "%Y[-/.]%m[-/.]%d")
    return [rf"{date}(?: ?г\.?| года)?{OPTIONAL_TIME}" for date in dates]


def may_be_date(text: str) -> bool:
    """Whether the text could be a date. This check is cheap, and rules out most columns."""
    named = re.search(r"\d\d", text) and any(word in _months() for word in re.findall(r"[^\W\d]+", text.lower()))
    return bool(named or re.match(r"\d+[./-]\d\d?[./-]\d", text))


def from_format(date_format: str) -> str:
    """Returns the pattern for a `date_format`. A format without a time also matches dates that have one."""
    parts = re.split("(%.)", date_format)
    pattern = "".join(part if part.startswith("%") else re.escape(part.lower()).replace("\\ ", " ") for part in parts)
    if re.search("%[Yymd]%[Yymd]", date_format):
        # With nothing between the parts, 2024111 could be January or November.
        pattern = pattern.replace("%m", r"(?P<m>\d\d)").replace("%d", r"(?P<d>\d\d)")
    return pattern if re.search("%[HI]", date_format) else pattern + OPTIONAL_TIME


def to_iso(text: pa.Array, patterns: list[str]) -> pa.Array:
    """Rewrites each value as `2024-04-03[ 10:11:12.000000[+0300]]` by the first pattern that fits, or as null."""
    encoded = text.dictionary_encode()
    distinct = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), "[\u00a0\u202f]", " ")
    iso = pa.nulls(len(distinct), pa.string())
    for pattern in patterns:
        if not iso.null_count:
            break
        regex = "^" + re.sub("%(.)", lambda letter: GROUPS[letter[1]], pattern) + "$"
        found = pc.extract_regex(distinct, regex)
        if found.null_count < len(found):
            joined = _join(dict(zip(found.type.names, found.flatten(), strict=True)))
            valid = pc.and_not(matches(joined, VALID), pc.starts_with(joined, "0000"))
            iso = pc.coalesce(iso, null_unless(joined, valid))
    return iso.take(encoded.indices)


def _join(parts: dict[str, pa.Array]) -> pa.Array:
    def pad(part: pa.Array) -> pa.Array:
        return pc.ascii_lpad(part, 2, "0")

    join = pc.binary_join_element_wise
    year = parts["Y"] if "Y" in parts else join(pc.if_else(pc.less(parts["y"], "69"), "20", "19"), parts["y"], "")
    if "m" in parts:
        month = pad(parts["m"])
    else:
        month = pa.array(_months().values()).take(pc.index_in(parts["b"], pa.array(_months().keys())))
    date = join(year, month, pad(parts["d"]), "-")
    timed = pc.not_equal(parts["H"], "")
    if not timed.true_count:
        return date
    absent = pa.repeat("", len(date))
    minute, second, fraction, am_pm, zone = (parts.get(letter, absent) for letter in "MSfpz")
    hour = pad(parts["H"])
    if pc.not_equal(am_pm, "").true_count:
        number = hour.cast(pa.int8())
        shift = pc.subtract(pc.if_else(pc.equal(am_pm, "p"), 12, 0), pc.if_else(pc.equal(number, 12), 12, 0))
        shifted = null_unless(pc.add(number, shift), pc.less_equal(number, 12))
        hour = pc.if_else(pc.equal(am_pm, ""), hour, pad(shifted.cast(pa.string())))
    if pc.not_equal(zone, "").true_count:
        zone = pc.replace_substring_regex(pc.replace_substring_regex(zone, "^[a-z]+$", "+00"), "[a-z:]", "")
    fraction = pc.ascii_rpad(pc.ascii_rtrim(fraction, "0"), 6, "0")
    return pc.if_else(timed, join(date, " ", hour, ":", pad(minute), ":", pad(second), ".", fraction, zone, ""), date)


@cache
def _months() -> dict[str, str]:
    """Maps each month's names, and their unambiguous prefixes of three letters or more, to its number."""
    months: dict[str, set[int]] = {}
    for number, names in enumerate(MONTHS, 1):
        for name in names.split():
            for length in range(3, len(name) + 1):
                months.setdefault(name[:length], set()).add(number)
    return {name: f"{min(numbers):02}" for name, numbers in months.items() if len(numbers) == 1}
