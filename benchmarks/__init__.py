"""Every published figure, measured beside its baseline. Run with `make bench`."""
