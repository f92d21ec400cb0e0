"""Turns a file of any format into cells of text."""
