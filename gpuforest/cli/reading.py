"""What the user can say about a data file. Each field is an option of every command that reads."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from typer import Option

DEFAULT_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "?")
# How values are spelled goes with the data, so a model remembers it. How they are laid out in
# lines goes with one file.
_SPELLING = ("missing", "default_missing", "decimal", "thousands", "unit")


def _option(description: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=description, metavar=metavar)


@dataclass(frozen=True)
class Reading:
    delimiter: Annotated[
        str | None, _option("Between fields: a character, or 'tab'.", metavar="CHAR")
    ] = None
    quote: Annotated[str, _option("Around fields; '' for none.", metavar="CHAR")] = '"'
    encoding: Annotated[str, _option("Such as cp1252 or utf-16.", metavar="NAME")] = "utf-8"
    skip: Annotated[int | None, _option("Lines above the table.", metavar="N")] = None
    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    names: Annotated[
        str | None, _option("The columns of a file without a header.", metavar="A,B,...")
    ] = None
    keep_empty_rows: Annotated[
        bool, _option("Take a row of empty fields as a row of missing values.", "--keep-empty-rows")
    ] = False
    missing: Annotated[
        list[str] | None, _option("Also means missing. Repeatable.", metavar="TEXT")
    ] = None
    default_missing: Annotated[
        bool | None, _option("Whether NA, NULL, ? and the like mean missing (they do).")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, _option("The decimal mark.")] = None
    thousands: Annotated[
        str | None, _option("The mark that groups digits; '' for none.", metavar="CHAR")
    ] = None
    unit: Annotated[
        list[str] | None, _option("Dropped beside a number, as $ or %. Repeatable.", metavar="TEXT")
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option("The order in a date such as 01/02/03.")
    ] = None

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not a known encoding.") from None
        marks = {"delimiter": self.separator, "quote": self.quote, "thousands": self.thousands}
        for name, mark in marks.items():
            if mark and (len(mark) > 1 or mark.isalnum() or mark in "\r\n"):
                raise ValueError(f"--{name} takes one punctuation mark or space. Got {mark!r}.")
        if self.thousands == (self.decimal or "."):
            raise ValueError(f"--thousands {self.thousands!r} is the decimal mark; set --decimal.")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"--skip takes a number of lines. Got {self.skip}.")

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter

    @property
    def has_header(self) -> bool:
        return not self.names if self.header is None else self.header

    @property
    def missing_values(self) -> list[str]:
        defaults = () if self.default_missing is False else DEFAULT_MISSING
        return ["", *defaults, *(text.strip() for text in self.missing or ())]

    @property
    def layout_options(self) -> list[str]:
        """Those given that only a text file has a use for."""
        names = ("delimiter", "quote", "encoding", "skip", "header", "names")
        return [f"--{name}" for name in names if getattr(self, name) != getattr(Reading, name)]

    @property
    def spelling(self) -> dict[str, Any]:
        """What the user said about values, as JSON can hold it."""
        return {name: value for name in _SPELLING if (value := getattr(self, name)) is not None}

    def after(self, spelling: Mapping[str, Any]) -> "Reading":
        """With the spelling of a fit, wherever this one is silent."""
        earlier = {name: spelling[name] for name in _SPELLING if name in spelling}
        if self.decimal not in (None, earlier.get("decimal", ".")):
            earlier.pop("thousands", None)
        merged = earlier | self.spelling
        for name in "missing", "unit":
            merged[name] = [*earlier.get(name, ()), *(getattr(self, name) or ())] or None
        return replace(self, **merged)
