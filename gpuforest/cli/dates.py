"""Text to dates, times and durations, by DuckDB. A value that is not one becomes null."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli.database import connect, literal
from gpuforest.cli.numbers import matches

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_PART = r"(?:[0-9]{4}|[0-9]{1,2}(?:st|nd|rd|th)?|[A-Za-z]{3,9})"
_DAY = rf"{_PART}[-/., ]+{_PART}[-/., ]+(?:[0-9]{{4}}|[0-9]{{1,2}})"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_DATE = rf"{_WEEKDAY}({_DAY})(?:[T, ]+({_CLOCK}) ?([AaPp][Mm])?)?"
_ZONED = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_CLOCK} ?(?:Z|UTC|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)"
_VERSION = r"[0-9]\.[0-9]+\.[0-9]{1,3}|[0-9]+\.[0-9]\.[0-9]{1,3}"  # 1.2.10 is no date
_DURATION = r"(?:-?[0-9]+ days?,? \+?)?-?[0-9]+:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
_HALF_DAY_FORMATS = ["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]

# Two-digit years come first, because %Y would take 07 for the year 7.
_PLAIN_FORMATS = [
    f"{day}-{year}" for year in ("%y", "%Y") for day in ("%d-%b", "%d-%B", "%b-%d", "%B-%d")
]
_YEAR_FIRST_FORMATS = ["%Y-%m-%d", "%Y-%b-%d", "%Y-%B-%d"]
ORDERS = {
    "dmy": ["%d-%m-%y", "%d-%m-%Y"],
    "mdy": ["%m-%d-%y", "%m-%d-%Y"],
    "ymd": ["%y-%m-%d", "%y-%b-%d"],
}


def looks_like_date(texts: pa.Array) -> pa.Array:
    return pc.and_not(matches(texts, _DATE), matches(texts, _VERSION))


def parse_dates(texts: pa.Array, order: str | None) -> pa.Array:
    """Without an order, only spellings that need none: 2024-01-31, 31 Jan 2024."""
    with suppress(pa.ArrowInvalid):  # all in ISO 8601, as most are, is far quicker
        return texts.cast(pa.timestamp("us"))
    parts = f"regexp_extract(text, {literal(f'^{_DATE}$')}, ['day', 'clock', 'half'])"
    day = "regexp_replace(parts.day, '[-/., ]+', '-', 'g')"
    day = rf"regexp_replace({day}, '(\d)[a-z]{{2}}-|([Ss]ep)t-', '\1\2-', 'g')"  # 1st, Sept
    formats = ORDERS.get(order or "", []) + _PLAIN_FORMATS
    date = f"""CASE WHEN regexp_matches(parts.day, '^[0-9]{{4}}')
        THEN try_strptime({day}, {_YEAR_FIRST_FORMATS}) ELSE try_strptime({day}, {formats}) END"""
    clock = f"""CASE WHEN parts.clock = '' THEN TIME '00:00'
        WHEN parts.half = '' THEN try_cast(parts.clock AS TIME)
        ELSE try_strptime(parts.clock || parts.half, {_HALF_DAY_FORMATS})::TIME END"""
    rows = f"(SELECT {parts} AS parts FROM texts)"
    return _evaluate(f"({date})::DATE + ({clock})", texts, _DATE, pa.timestamp("us"), rows)


def parse_zoned(texts: pa.Array) -> pa.Array:
    with_seconds = r"regexp_replace(text, '([T ]\d+:\d\d)( ?[ZU+-])', '\1:00\2')"
    instant = rf"try_cast(regexp_replace({with_seconds}, ' ([Z+-])', '\1') AS TIMESTAMPTZ)"
    return _evaluate(instant, texts, _ZONED, pa.timestamp("us", "UTC"))


def parse_durations(texts: pa.Array) -> pa.Array:
    """13:05 and 1:05 PM, which are times of day too, and pandas' 2 days 13:05:00."""
    length = "try_cast(translate(text, ',+', '') AS INTERVAL)"
    clock = f"try_strptime(replace(text, ' ', ''), {_HALF_DAY_FORMATS})::TIME"
    seconds = f"CASE WHEN text ILIKE '%m' THEN epoch({clock}) ELSE epoch({length}) END"
    shape = f"{_DURATION}|{_CLOCK} ?[AaPp][Mm]"
    return _evaluate(f"round(({seconds}) * 1e6)::BIGINT", texts, shape, pa.duration("us"))


def _evaluate(
    expression: str, texts: pa.Array, shape: str, result: pa.DataType, rows: str = "texts"
) -> pa.Array:
    texts = pc.if_else(matches(texts, shape), texts, None)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), result)
    connection = connect()
    connection.register("texts", pa.table({"text": texts}))
    values = connection.sql(f"SELECT {expression} FROM {rows}").to_arrow_table()[0]
    return values.combine_chunks().cast(result)
