"""Records that were given twice are counted once."""
