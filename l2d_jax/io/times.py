"""When each review was given: dates, or numbers that grow with time."""

import re

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from l2d_jax.errors import L2DError, require
from l2d_jax.io.names import GAPS
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import warn

_REMEDY = "Write times as 2025-01-31 or 2025-01-31T14:30:00, with any zone as an offset such as +01:00."
_ZONES = {"UTC": 0, "GMT": 0, "PST": -8, "PDT": -7}  # MTurk's are Pacific. A name such as CST is ambiguous
_ZONE = rf"\s(?P<name>{'|'.join(_ZONES)})(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?\b"


def read_times(table: Table, name: str, are_needed: bool = False) -> np.ndarray | None:
    """[row], in seconds since 1970 or as the numbers stand, and NaN for a gap. None without times.

    A column that is merely called `time` may hold anything, so it is passed over if it cannot be read.
    Its numbers must also show that they say when, unless the user has asked for what needs times.
    """
    found = table.find(name)
    if name == "none" or (
        name == "time" and found not in [*table.reading.unused, *table.reading.parts.get("time", ())]
    ):
        return None
    column = table.column(name, remedy="It is in --time_column.")
    try:
        times = _parse(table, column)
    except L2DError as error:
        if name != "time":
            raise
        warn(f"{error} The times are not used.")
        return None
    given = ~np.isnan(times)
    if name == "time" and given.any() and not _say_when(times[given], table.ids[given], are_needed):
        warn(
            f"{table.name}: the column {found!r} may say how long each took, and is not used. If it "
            "says when, give it another name and put that in --time_column."
        )
        return None
    table.reading.use("time", found)
    return None if np.isnan(times).all() else times


def _say_when(times: np.ndarray, ids: pd.Series, are_needed: bool) -> bool:
    """Whether something sets these numbers apart from durations."""
    low, middle, high = np.quantile(times, [0.05, 0.5, 0.95])
    if low > 1000 and high < low * (2 if low > 1e7 else 1.2):  # counted from a distant epoch
        return True
    is_in_order = len(times) > 1 and (np.diff(times) >= 0).mean() > 0.9
    if len(times) >= 100 and high - middle > 1.6 * (middle - low):  # a long tail, as durations have
        return bool(are_needed and is_in_order)
    ranks = pd.Series(times).rank()
    is_a_count = len(times) >= 20 and np.allclose(ranks, times - times.min() + 1, atol=len(times) / 50)
    by_case = ranks.groupby(pd.factorize(ids)[0]).agg(["size", "nunique"]).query("size > 1")
    is_shared = len(by_case) >= 10 and (by_case["nunique"] == 1).mean() > 0.9  # as the day of a case is
    return bool(are_needed or is_in_order or is_a_count or is_shared)


def read_split_time(written: object, like: float) -> float:
    """A date gets the unit of the time `like`."""
    text = pd.Series([str(written)], dtype="str")
    time = spelled_numbers(text)[0]
    time = _seconds(text, "ISO8601")[0] * (_per_second(like) or 1) if np.isnan(time) else time
    require(np.isfinite(time), f"--split_time={written} is no time. {_REMEDY}")
    return float(time)


def is_date(time: float) -> bool:
    """In seconds."""
    return _per_second(time) == 1


def as_written(time: float) -> str:
    if unit := _per_second(time):
        return f"{pd.Timestamp(time / unit, unit='s'):%Y-%m-%d %H:%M} UTC"
    return f"the time {time:.14g}"


def _per_second(time: float) -> float | None:
    """Only a number of the size of a recent date's seconds, down to its nanoseconds, is taken for one."""
    return next((unit for unit in (1, 1e3, 1e6, 1e9) if 3e8 < time / unit < 5e9), None)


def _parse(table: Table, column: pd.Series) -> np.ndarray:
    is_given = ~column.str.lower().isin(GAPS).to_numpy()
    if not is_given.any():
        return np.full(len(column), np.nan)
    first = column[is_given].iloc[:1]
    if np.isfinite(spelled_numbers(first)).all():
        return table.numbers(column, missing=np.nan)

    forms = _forms(first.iloc[0]) if np.isnan(_seconds(first, "ISO8601")[0]) else []
    readings = [_seconds(column.where(is_given), form) for form in forms or ["ISO8601"]]
    whole = [times for times in readings if not np.isnan(times[is_given]).any()]
    if not whole:
        best = min(readings, key=lambda times: np.isnan(times).sum())
        fault = "a date with a year of four digits" if np.isnan(best).all() else "a time like the others"
        table.refuse(column, is_given & np.isnan(best), f"is not {fault}. {_REMEDY}")
    differs = is_given & (whole[0] != whole[-1])
    table.refuse(column, differs, f"may have the day or the month first. {_REMEDY}")
    return whole[0]


def _seconds(column: pd.Series, form: str) -> np.ndarray:
    """pandas reads no zone by name, and takes GMT+1 for an hour behind."""
    zones = column[column.str.contains("|".join(_ZONES), na=False)].str.extract(_ZONE).reindex(column.index)
    hours = zones["hours"].astype(float).fillna(0) + zones["minutes"].astype(float).fillna(0) / 60
    hours = hours.mask(zones["sign"] == "-", -hours) + zones["name"].map(_ZONES).astype(float).fillna(0)
    dates = pd.to_datetime(column.str.replace(_ZONE, "", regex=True), format=form, errors="coerce", utc=True)
    seconds = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float, na_value=np.nan)
    return seconds - 3600 * hours.to_numpy(float)


def _forms(example: str) -> list[str]:
    """With the month first and with the day first, unless the year leads or the month is a word."""
    # A day and a month that could be either keep pandas from warning of the order that it was not asked for.
    example = re.sub(r"^\d\d?(\D)\d\d?(?=\D)", r"01\g<1>02", re.sub(_ZONE, "", example))
    # It recognises a clock of twelve hours only in the morning.
    form = guess_datetime_format(re.sub(r"(?i)\d\d?((:\d\d)+(\.\d+)?\s*)[AP]M", r"09\1AM", example))
    if form is None or "%Y" not in form:  # 00:01:35 is a duration
        return []
    swapped = re.sub(r"^%m(\D)%d", r"%d\1%m", form)
    return list(dict.fromkeys([form, swapped]))
