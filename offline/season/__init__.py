"""A run of `finalize`: its sources and fields as independent tasks, for any number of workers."""
