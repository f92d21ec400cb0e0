"""Scores and budget curves."""
