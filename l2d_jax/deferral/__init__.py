"""Losses and methods that decide which cases go to an expert."""
