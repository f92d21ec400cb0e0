"""The studies as sweeps, and their records."""
