"""Data sets, splits and simulated experts."""
