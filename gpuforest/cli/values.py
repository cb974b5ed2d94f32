"""What a column of text holds: found from its values in a fit, and taken from the model after.

The work is done on a column's distinct values. Columns that a Parquet file has typed pass as they
are.
"""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli import dates, numbers
from gpuforest.cli.messages import quoted
from gpuforest.cli.reading import Reading
from gpuforest.tables import schema
from gpuforest.tables.schema import Column

# A column is of a kind if this share of its values are. The others are then errors.
_NEARLY_ALL = 0.9
# So is a column of many numbers and up to this many words, such as "unknown" and "-".
_FEW_WORDS = 5
_MANY_LEVELS = 20

_HELD = {
    schema.NUMBER: "numbers",
    schema.BOOLEAN: "true and false",
    schema.DATETIME: "dates without a time zone",
    schema.ZONED: "dates with a time zone",
    schema.DURATION: "durations",
    schema.TIME: "times of day",
}


class Parsed(NamedTuple):
    values: pa.Array | pa.ChunkedArray
    remark: str = ""  # anything surprising in how it was read
    date_order: str | None = None


def is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


class TextColumn:
    def __init__(
        self, name: str, column: pa.ChunkedArray, reading: Reading, place: Callable[[int], str]
    ) -> None:
        self._name, self._reading, self._place = name, reading, place
        encoded = column.cast(pa.large_string()).combine_chunks().dictionary_encode("encode")
        self._places, self._raw = encoded.indices, encoded.dictionary
        self._trimmed = pc.utf8_trim(self._raw, numbers.SPACES)
        is_missing = pc.is_in(self._trimmed, pa.array(reading.missing_values, pa.large_string()))
        self._texts = pc.if_else(is_missing, None, self._trimmed)  # in order of first appearance
        self._is_filled = _mask(self._texts.is_valid())
        self._counts = np.bincount(self._places.to_numpy(), minlength=len(self._raw))

    def infer(self, as_text_advice: str) -> Parsed:
        """The column as the kind that its values are of."""
        texts, advice = self._texts, f" {as_text_advice}"
        parsed = self._numbers()
        is_number = _mask(parsed.is_valid())
        if (is_code := self._codes_among(is_number)).any():
            remark = f"{self._example(is_code)} is taken for a code; --numeric overrides that"
            return Parsed(self._rows(texts), remark)
        if self._share(is_number) == 1:
            return Parsed(self._rows(parsed))
        if self._share(_mask(self._booleans().is_valid())) == 1:
            return Parsed(self._rows(self._booleans()))
        if self._is_numeric(is_number):
            self._refuse(parsed, schema.NUMBER, advice)
        for kind, parse in (
            (schema.ZONED, dates.parse_zoned),
            (schema.DURATION, dates.parse_durations),
        ):
            if self._share(_mask((parsed := parse(texts)).is_valid())) >= _NEARLY_ALL:
                return Parsed(self._checked(parsed, kind, advice))
        if self._share(_mask(dates.looks_like_date(texts))) >= 0.5:
            parsed, order = self._dates(self._reading.dates, advice)
            is_date = _mask(parsed.is_valid()) | _mask(dates.parse_zoned(texts).is_valid())
            if self._dominates(is_date) or (self._reading.dates and is_date.any()):
                values = self._checked(parsed, schema.DATETIME, advice)
                span = " to ".join(str(end)[:10] for end in pc.min_max(parsed).values())
                return Parsed(values, f"{order}, {span}" if order else span, order)
        share = self._share(is_number)
        return Parsed(self._words(), f"{share:.0%} of it is numbers" if share > 0.1 else "")

    def as_categories(self) -> Parsed:
        """Whole numbers stay numbers, so that 7 and 7.0 are one level."""
        if self._share(_mask(numbers.matches(self._texts, r"-?(0|[1-9][0-9]{0,17})(\.0*)?"))) < 1:
            return Parsed(self._words())
        digits = pc.replace_substring_regex(self._texts, r"\.0*$", "")
        return Parsed(self._rows(digits.cast(pa.int64())))

    def as_classes(self) -> Parsed:
        is_boolean = self._share(_mask(self._booleans().is_valid())) == 1
        return Parsed(self._rows(self._booleans())) if is_boolean else self.as_categories()

    def conform(self, column: Column, date_order: str | None) -> Parsed:
        """The column as the kind that a model knows it to be."""
        kind, texts = column.kind, self._texts
        if kind == schema.EMPTY:
            return Parsed(pa.nulls(len(self._places), pa.float64()))
        if kind in schema.LEVEL_KINDS:
            if all(isinstance(level, str) for level in column.levels):
                return self._levels(column.levels)
            if all(isinstance(level, bool) for level in column.levels):
                return Parsed(self._checked(self._booleans(), schema.BOOLEAN))
            kind = schema.NUMBER
        if kind == schema.NUMBER:
            parsed = self._numbers()
        elif kind == schema.BOOLEAN:
            parsed = self._booleans(also_digits=True)
        elif kind == schema.DATETIME:
            parsed, date_order = self._dates(self._reading.dates or date_order)
        elif kind == schema.ZONED:
            parsed = dates.parse_zoned(texts)
        else:
            parsed = dates.parse_durations(texts)
            if kind == schema.TIME:
                parsed = parsed.cast(pa.int64()).cast(pa.time64("us"))
        return Parsed(self._checked(parsed, kind), date_order=date_order)

    def _numbers(self) -> pa.Array:
        """A mark such as --missing -999 stands for that number, however it is written."""
        parsed = numbers.parse_numbers(self._texts, self._reading)
        texts = (text.as_py() for text in self._texts.drop_null())
        if (
            not self._reading.decimal
            and pa.types.is_floating(parsed.type)
            and numbers.may_group_by_dots(texts)
        ):
            raise self._error(
                _mask(pc.match_substring(self._texts, ".")),
                "holds numbers such as {}, whose dot may group digits.",
                "Pass --thousands '.' --decimal ',' if it does, or else --decimal '.'.",
            )
        marks = numbers.parse_numbers(pa.array(self._reading.missing_values), self._reading)
        if marks.null_count < len(marks):
            floats = (x.cast(pa.float64(), safe=False) for x in (parsed, marks.drop_null()))
            is_mark = pc.is_in(*floats)
            self._is_filled = self._is_filled & ~_mask(is_mark)
            return pc.if_else(is_mark, None, parsed)
        return parsed

    def _booleans(self, also_digits: bool = False) -> pa.Array:
        pattern = "(?i:true|false)" + ("|0|1" if also_digits else "")
        return pc.if_else(numbers.matches(self._texts, pattern), self._texts, None).cast(pa.bool_())

    def _words(self) -> pa.Array:
        """Values that look the same take the spelling of the first."""
        if pc.all(pc.string_is_ascii(self._texts)).as_py():
            return self._rows(self._texts)
        looks = _looks(self._texts)
        return self._rows(self._texts.take(pc.index_in(looks, looks)))

    def _levels(self, levels: tuple) -> Parsed:
        """A model from Python may have levels with spaces around them, or the level NA."""
        known = pa.array(levels, pa.large_string())
        exact = pc.index_in(self._raw, known)
        loose = pc.index_in(_looks(self._trimmed), _looks(known))
        found = known.take(pc.coalesce(exact, loose))
        return Parsed(self._rows(pc.coalesce(found, self._texts)))

    def _dates(self, order: str | None, advice: str = "") -> tuple[pa.Array, str | None]:
        """Without an order, the one that alone makes dates of all the values."""
        plain = dates.parse_dates(self._texts, order)
        is_open = self._is_filled & ~_mask(plain.is_valid())
        if order or not is_open.any():
            return plain, order
        tries = {order: dates.parse_dates(self._texts, order) for order in dates.ORDERS}
        fewest = min(parsed.null_count for parsed in tries.values())
        if fewest == plain.null_count:
            return plain, None
        best, *others = (order for order in tries if tries[order].null_count == fewest)
        if not others:
            return tries[best], best
        differs = _mask(pc.not_equal(tries[best], tries[others[0]]))
        if not differs.any() and all(tries[best].equals(tries[other]) for other in others):
            return tries[best], None
        choices = " or ".join(f"--dates {order}" for order in (best, *others))
        is_open &= _mask(tries[best].is_valid())
        raise self._error(
            differs if differs.any() else is_open,
            "holds dates such as {}, whose order is ambiguous.",
            f"Pass {choices}.{advice}",
        )

    def _codes_among(self, is_number: np.ndarray) -> np.ndarray:
        """The values such as 007, unless they are strays among numbers."""
        is_code = _mask(numbers.matches(self._texts, numbers.CODE))
        if not is_code.any():
            return is_code
        digits = self._texts.filter(is_number)
        is_padded = pc.count_distinct(pc.binary_length(digits)).as_py() == 1
        are_digits = _mask(numbers.matches(digits, "[0-9]+")).all()
        return is_code & (are_digits and (is_padded or self._share(is_code) > 1 - _NEARLY_ALL))

    def _is_numeric(self, is_number: np.ndarray) -> bool:
        has_many = self._is_filled.sum() > _MANY_LEVELS
        return self._dominates(is_number | _mask(numbers.looks_numeric(self._texts, has_many)))

    def _dominates(self, is_of_kind: np.ndarray) -> bool:
        n_others = (self._is_filled & ~is_of_kind).sum()
        has_few_others = n_others <= _FEW_WORDS and n_others < is_of_kind.sum()
        return bool(has_few_others or self._share(is_of_kind) >= _NEARLY_ALL)

    def _share(self, is_of_kind: np.ndarray) -> float:
        """Of the rows that are not missing."""
        n_filled = self._counts[self._is_filled].sum()
        return self._counts[self._is_filled & is_of_kind].sum() / n_filled if n_filled else 1.0

    def _rows(self, distinct: pa.Array) -> pa.Array:
        return distinct.take(self._places)

    def _example(self, is_chosen: np.ndarray) -> str:
        return quoted(self._texts[int(is_chosen.argmax())].as_py())

    def _checked(self, parsed: pa.Array, kind: str, advice: str = "") -> pa.Array:
        if self._share(_mask(parsed.is_valid())) < 1:
            self._refuse(parsed, kind, advice)
        return self._rows(parsed)

    def _refuse(self, parsed: pa.Array, kind: str, advice: str) -> NoReturn:
        is_wrong = self._is_filled & ~_mask(parsed.is_valid())
        text = self._texts[int(is_wrong.argmax())].as_py()
        way_out = "If it marks a missing value, pass it with --missing."
        if kind == schema.NUMBER:
            way_out = numbers.advice_on_number(text)
        elif kind == schema.DATETIME and _mask(dates.looks_like_date(pa.array([text]))).all():
            way_out = "Correct it, or give the order of day, month and year with --dates."
        raise self._error(is_wrong, f"holds {_HELD[kind]}, but here {{}}.", way_out + advice)

    def _error(self, is_wrong: np.ndarray, problem: str, way_out: str) -> ValueError:
        row = pc.index(self._places, int(is_wrong.argmax())).as_py()
        return ValueError(
            f"{self._place(row)}: column {quoted(self._name)} "
            f"{problem.format(self._example(is_wrong))} {way_out}"
        )


def _looks(texts: pa.Array) -> pa.Array:
    """Equal for texts that differ only in how an accent or a space is encoded."""
    spaced = pc.replace_substring(pc.utf8_trim(texts, numbers.SPACES), "\N{NO-BREAK SPACE}", " ")
    return pc.utf8_normalize(spaced, "NFD")


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
