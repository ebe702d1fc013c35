"""Finds what each column of a table holds, and its unit, for text, sheets and shapes alike."""
