"""When each review was given: dates, or numbers that grow with time."""

import re

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from l2d_jax.errors import L2DError, require
from l2d_jax.io.names import GAPS
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import warn

_REMEDY = "Write times as 2025-01-31 or 2025-01-31T14:30:00."


def read_times(table: Table, name: str) -> np.ndarray | None:
    """[row], in seconds since 1970 or as the numbers stand, and NaN for a gap. None without times.

    A column that is merely called `time` may hold anything, so it is passed over if it cannot be read.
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
    if name == "time" and _seem_durations(times[~np.isnan(times)]):
        warn(
            f"{table.name}: the column {found!r} seems to say how long each took, and is not used. If it "
            "says when, give it another name and put that in --time_column."
        )
        return None
    table.reading.use("time", found)
    return None if np.isnan(times).all() else times


def _seem_durations(times: np.ndarray) -> bool:
    """Small numbers in no order with a long tail, where moments would be spread about evenly."""
    if len(times) < 100 or times.max() > 1e7 or (np.diff(times) >= 0).mean() > 0.9:
        return False
    low, middle, high = np.quantile(times, [0.05, 0.5, 0.95])
    return bool(high - middle > 1.6 * (middle - low))


def read_split_time(written: object) -> float:
    text = pd.Series([str(written)], dtype="str")
    time = spelled_numbers(text)[0]
    time = _seconds(text, "ISO8601")[0] if np.isnan(time) else time
    require(np.isfinite(time), f"--split_time={written} is no time. {_REMEDY}")
    return float(time)


def is_date(time: float) -> bool:
    """Only a number of the size of a recent date's seconds is taken for one."""
    return 3e8 < time < 5e9


def as_written(time: float) -> str:
    if is_date(time):
        return f"{pd.Timestamp(time, unit='s'):%Y-%m-%d %H:%M} UTC"
    return f"the time {time:.14g}"


def _parse(table: Table, column: pd.Series) -> np.ndarray:
    is_given = ~column.str.lower().isin(GAPS).to_numpy()
    if not is_given.any():
        return np.full(len(column), np.nan)
    first = column[is_given].iloc[:1]
    if np.isfinite(spelled_numbers(first)).all():
        return table.numbers(column, missing=np.nan)

    readings = [_seconds(column.where(is_given), "ISO8601")]
    if np.isnan(readings[0][is_given][0]):
        readings = [_seconds(column.where(is_given), form) for form in _forms(first.iloc[0])] or readings
    whole = [times for times in readings if not np.isnan(times[is_given]).any()]
    if not whole:
        best = min(readings, key=lambda times: np.isnan(times).sum())
        fault = "a date with a year of four digits" if np.isnan(best).all() else "a time like the others"
        table.refuse(column, is_given & np.isnan(best), f"is not {fault}. {_REMEDY}")
    differs = is_given & (whole[0] != whole[-1])
    table.refuse(column, differs, f"may have the day or the month first. {_REMEDY}")
    return whole[0]


def _seconds(column: pd.Series, form: str) -> np.ndarray:
    dates = pd.to_datetime(column, format=form, errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float, na_value=np.nan)


def _forms(example: str) -> list[str]:
    """With the month first and with the day first, unless the year leads or the month is a word."""
    # A day and a month that could be either keep pandas from warning of the order that it was not asked for.
    form = guess_datetime_format(re.sub(r"^\d\d?(\D)\d\d?(?=\D)", r"01\g<1>02", example))
    if form is None:
        return []
    swapped = re.sub(r"^%m(\D)%d", r"%d\1%m", form)
    return list(dict.fromkeys([form, swapped]))
