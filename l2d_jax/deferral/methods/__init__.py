"""The deferral methods, and their registry."""
