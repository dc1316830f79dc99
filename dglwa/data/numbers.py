"""Turns cells into numbers: weights, times and features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.graph.triples import as_weights

NUMERIC = r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?"  # with either decimal mark

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_AMBIGUOUS = "is ambiguous. Give the decimal mark with --decimal."
_NEGATIVE = (
    "is negative. Say what that means: --negative-weights opposite (a relation of its own), "
    "--negative-weights non-link, or --negative-weights absolute."
)
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0", "-", "")
_TINY = np.finfo(float).tiny
_WEAKEST = 1e-6  # the weight of a p-value of 1, since 0 would say that there is no link


def read_weights(rows: Rows, options: DataOptions) -> np.ndarray | None:
    """Each row's weight, which is 0 if it is negated. It may give rows an opposite relation."""
    weights = _signed_weights(rows, options.decimal) if "weight" in rows.columns else None
    if weights is not None:
        weights = _transformed(rows, _unsigned(rows, weights, options), options)
    if "negated" in rows.columns:
        words = pc.utf8_lower(rows.columns["negated"].fill_null(""))
        is_known = pc.is_in(words, pa.array(_TRUE + _FALSE))
        rows.refuse(pc.invert(is_known), "negated", "is neither true nor false.")
        holds = ~np.asarray(pc.is_in(words, pa.array(_TRUE)))
        weights = holds.astype(np.float32) if weights is None else weights * holds
    return None if weights is None else as_weights(weights)


def _signed_weights(rows: Rows, decimal: str | None) -> np.ndarray:
    column = parse(rows, "weight", decimal)
    is_finite = pc.and_(pc.less(column, 3e38), pc.greater(column, -3e38)).fill_null(False)
    rows.refuse(pc.invert(is_finite), "weight", "is not a number from 0 to 3e38.")
    weights, text = column.to_numpy(), rows.columns["weight"]
    if pa.types.is_string(text.type) and not weights.all():
        # A number such as 1e-400 is below the range of any float, and yet it is not 0.
        is_positive = np.asarray(pc.match_substring_regex(text, r"^[^eE-]*[1-9]"))
        weights = np.where(is_positive & (weights == 0), _TINY, weights)
    return weights


def _unsigned(rows: Rows, weights: np.ndarray, options: DataOptions) -> np.ndarray:
    if not np.signbit(weights).any():
        return weights
    is_negative, meaning = weights < 0, options.negative_weights
    if is_negative.any():
        if meaning is None:
            rows.refuse(pa.array(is_negative), "weight", _NEGATIVE)
        if meaning == "non-link":
            weights = weights.clip(0)
        if meaning == "opposite":
            relation = rows.labels("relation")
            opposite = pc.binary_join_element_wise("negative_", relation, "")
            rows.columns["relation"] = pc.if_else(is_negative, opposite, relation)
    return np.abs(weights)  # -0 is 0


def _transformed(rows: Rows, weights: np.ndarray, options: DataOptions) -> np.ndarray:
    if options.weight_transform == "neglog10":
        rows.refuse(pa.array(weights > 1), "weight", "is above 1, so it is no p-value.")
        rows.note += "; each weight is -log10 of its p-value"
        return (-np.log10(weights.clip(_TINY))).clip(_WEAKEST)
    if options.weight_transform == "reciprocal":
        rows.refuse(pa.array(weights < 1e-38), "weight", "has no reciprocal.")
        rows.note += "; each weight is 1 over its cell"
        return 1 / weights
    return weights


def read_times(rows: Rows, decimal: str | None) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970. An empty cell gives NaN."""
    if "time" not in rows.columns:
        return np.full(len(rows), np.nan)
    text = rows.columns["time"].cast(pa.string())
    text = rows.columns["time"] = pc.if_else(pc.equal(text, ""), None, text)
    # 01.02.2024 would pass for a number with thousands.
    if pc.all(pc.match_substring_regex(text, r"^[+-]?\d+([.,]\d+)?([eE]\+?\d+)?$")).as_py():
        return np.asarray(parse(rows, "time", decimal))
    import pandas as pd

    dates = pd.to_datetime(text.to_pandas(), errors="coerce", utc=True, format="ISO8601")
    # The parser takes any mark between the parts, but only a leading year settles their order.
    is_iso = np.asarray(pc.match_substring_regex(text, r"^\d{4}(\D|$)").fill_null(False))
    is_bad = (dates.isna().to_numpy() | ~is_iso) & np.asarray(text.is_valid())
    rows.refuse(pa.array(is_bad), "time", "is not a date in the form 2024-01-31, or a number.")
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds())


def parse(rows: Rows, role: str, decimal: str | None) -> pa.ChunkedArray:
    """A column as 64-bit floats."""
    column = rows.columns[role]
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False)
    text = _with_points(rows, role, column.cast(pa.string()), decimal)
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        bad = pc.invert(pc.match_substring_regex(text, _NUMBER))
        is_first = bad[0].as_py() and rows.header is None
        hint = " If that row is a header, pass --header yes." if is_first else ""
        if role == "weight":
            hint += " To read no weights, pass --weight-column none."
        rows.refuse(bad, role, f"is not a number.{hint}")
        raise


def _with_points(
    rows: Rows, role: str, text: pa.ChunkedArray, decimal: str | None
) -> pa.ChunkedArray:
    """With a point as the decimal mark, and nothing between the thousands."""
    commas, points = (pc.match_substring(text, mark) for mark in ",.")
    if decimal is None and pc.any(commas).as_py():
        unclear = _all_grouped(text.filter(commas), ",") and not rows.commas_are_decimal
        if unclear or pc.any(points).as_py():
            rows.refuse(commas, role, _AMBIGUOUS)
        decimal = ","
    # Among whole numbers in the hundreds, 2.500 may well be two and a half thousand.
    if (
        decimal is None
        and _all_grouped(text.filter(points), r"\.")
        and pc.any(pc.match_substring_regex(text, r"^\d{3}$")).as_py()
    ):
        rows.refuse(points, role, _AMBIGUOUS)
    if not decimal:
        return text
    thousands = ",."[decimal == ","]
    grouped = pc.match_substring_regex(
        text, rf"^-?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
    )
    stray = pc.and_not(pc.match_substring(text, thousands), grouped)
    rows.refuse(stray, role, f"has the other decimal mark than {decimal!r}. Use one throughout.")
    return pc.replace_substring(pc.replace_substring(text, thousands, ""), ",", ".")


def _all_grouped(numbers: pa.ChunkedArray, mark: str) -> bool:
    """Whether there are some, and in each the mark could separate thousands."""
    return bool(
        pc.all(pc.match_substring_regex(numbers, rf"^[1-9]\d{{0,2}}({mark}\d{{3}})+$")).as_py()
    )
