"""Reads what `write_fixtures.py` stored, and compares it with what the code gives today."""

import json
from pathlib import Path

import pytest

RELEASES = Path(__file__).parent
RELEASE = RELEASES / "de4e010"


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def assert_contains(today, stored, tolerance=0.0, where=""):
    """Everything that was stored is still there, with its value. Further keys are allowed."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in today, f"{where}/{key} is gone"
            assert_contains(today[key], value, tolerance, f"{where}/{key}")
    elif isinstance(stored, list):
        assert len(today) == len(stored), where
        for position, value in enumerate(stored):
            assert_contains(today[position], value, tolerance, f"{where}/{position}")
    elif isinstance(stored, float):
        assert today == pytest.approx(stored, rel=0, abs=tolerance), where
    else:
        assert today == stored, where
