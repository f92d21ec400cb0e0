"""Progress bars, with the time left, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, unit: str, total: int, done: int = 0, **options: Any) -> tqdm:
    # A log file gets few updates, and none of the cursor movements that stack bars in a terminal.
    in_log = {} if sys.stderr.isatty() else {"mininterval": 15, "maxinterval": 60, "position": 0}
    return tqdm(
        desc=description, unit=unit, total=total, initial=done, disable=done == total, **in_log, **options
    )
