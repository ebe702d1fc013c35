"""After harvest: read, sort into fields, clean, grid, export, validate, report."""
