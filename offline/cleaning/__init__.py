"""Cleaning protocols: each gives every record a reason, or none."""
