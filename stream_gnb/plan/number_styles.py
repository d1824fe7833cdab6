"""The ways in which text spells a number: 1234.5, 1,234.5, 1.234,5, $12 or 12%."""

import re
from collections.abc import Collection
from typing import Literal

import msgspec
import polars as pl

from stream_gnb.errors import quoted
from stream_gnb.plan.errors import PlanError

_SYMBOL = r"[$€£¥%]"
_GROUPED = {
    ",": r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$",
    ".": r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$",
}
_SPACED = r"^[+-]?[1-9][0-9]{0,2}([\s'’][0-9]{3})+([.,][0-9]*)?$"  # noqa: RUF001
_NOT_IN_A_NUMBER = re.compile(r"(?ai)[a-df-z]|[0-9][-:/]")
_NUMBER_WORD = re.compile(r"(?i)\b(true|false|inf|infinity|nan)\b")
_BOOLEANS = {"true": 1.0, "false": 0.0}


class NumberStyle(msgspec.Struct, frozen=True):
    decimal: Literal[".", ","] = "."
    thousands: Literal[".", ","] | None = None  # None until something shows which mark is the decimal one
    symbol: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether any text that `float` accepts means just that."""
        return self.thousands != "."

    def with_decimal(self, mark: str | None) -> "NumberStyle":
        if mark in (None, self.decimal):
            return self
        return msgspec.structs.replace(POINT if mark == "." else COMMA, symbol=self.symbol)

    def read(self, text: pl.Expr) -> pl.Expr:
        """Null where the text is not a number."""
        text = text.str.strip_chars()
        if self.symbol:
            text = text.str.replace(self.symbol, "", literal=True).str.strip_chars()
        if self.thousands:
            ungrouped = text.str.replace_all(self.thousands, "", literal=True)
            text = pl.when(text.str.contains(_GROUPED[self.thousands])).then(ungrouped).otherwise(text)
        if self.decimal == ",":
            text = text.str.replace(",", ".", literal=True)
        return text.cast(pl.Float64, strict=False)

    def read_rare(self, text: pl.Expr) -> pl.Expr:
        """`read`, and the spellings that are too rare to try on every cell."""
        text = text.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
        bare = text.str.replace(self.symbol, "", literal=True).str.strip_chars() if self.symbol else text
        unspaced = pl.when(bare.str.contains(_SPACED)).then(bare.str.replace_all(r"[^0-9.,+-]", ""))
        boolean = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64)
        return pl.coalesce(self.read(unspaced.otherwise(text)), boolean)


POINT, COMMA = NumberStyle(".", ","), NumberStyle(",", ".")


def without_symbols(text: pl.Expr) -> pl.Expr:
    return text.str.replace(rf"^([+-]?){_SYMBOL}\s*|\s*{_SYMBOL}$", "$1")


def may_be_number(text: str) -> bool:
    """False only for what no style reads. It spares a record's words the cost of trying every style."""
    return not _NOT_IN_A_NUMBER.search(text) or bool(_NUMBER_WORD.search(text))


def looks_numeric(text: pl.Series) -> pl.Series:
    """Whether the text is a number in any style."""
    cell = pl.col(text.name)
    bare = text.to_frame().select(without_symbols(cell))
    return bare.select(pl.coalesce(POINT.read_rare(cell), COMMA.read_rare(cell))).to_series().is_not_null()


def find_styles(
    cells: pl.DataFrame, columns: Collection[str], separator: str, decimal: str | None
) -> tuple[NumberStyle, dict[str, NumberStyle]]:
    """The source's usual style, and those of the columns that have another, from the sample's cells.

    A column's own values decide, else those of the other columns. 1,234 and 1.234 decide nothing.
    """
    bare, point, comma = pl.col("bare"), pl.col("as point"), pl.col("as comma")
    has_point, has_comma = (bare.str.contains(mark, literal=True) for mark in ".,")
    votes = (
        cells.filter(pl.col("column").is_in(list(columns)))
        .with_columns(bare=without_symbols(pl.col("text")))
        .with_columns(POINT.read(bare).alias("as point"), COMMA.read(bare).alias("as comma"))
        .with_columns(
            point=point.is_not_null() & (comma.is_null() | (has_point & (point == comma))),
            comma=point.is_null() & (comma.is_not_null() | (has_comma & bare.str.contains(_SPACED))),
            # The unclear values that the separator's convention would not settle either.
            unclear=(point != comma) & (has_point if separator == ";" else has_comma),
            symbol=pl.when(bare != pl.col("text")).then(pl.col("text").str.extract(f"({_SYMBOL})")),
        )
        .group_by("column", maintain_order=True)
        .agg(
            lead=pl.col("point").sum().cast(pl.Int64) - pl.col("comma").sum(),
            symbol=pl.when(pl.col("symbol").count() * 2 > pl.len()).then(pl.col("symbol").mode().max()),
            position=pl.col("position").filter("unclear").first(),
            text=pl.col("text").filter("unclear").first(),
        )
    )
    stated = {None: 0, ".": 1, ",": -1}[decimal]
    overall = stated or int(votes["lead"].sum())

    def style(lead: int) -> NumberStyle:
        return POINT if lead > 0 else COMMA if lead < 0 else NumberStyle("," if separator == ";" else ".")

    usual, styles = style(overall), {}
    for column, lead, symbol, position, text in votes.iter_rows():
        lead = stated or lead or overall
        if not lead and text is not None:
            raise PlanError(
                f"{quoted(column)} is {quoted(text)}, where the mark may be a decimal one or may "
                "group thousands. Name the decimal mark: pass `decimal=.` or `decimal=,`",
                position,
            )
        if (own := msgspec.structs.replace(style(lead), symbol=symbol)) != usual:
            styles[column] = own
    return usual, styles
