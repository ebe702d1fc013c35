"""A folder of maps: the logs that it holds, what it was told, and the results that follow.

The results are a function of the stored logs, the index and the edits file. Every command goes
the same way, so none depends on the runs before it:

1. `intake` stores a run's logs and options. Writing the `index` makes them true, in one step.
2. `planning` sorts all the stored logs into fields, and `names` gives each its lasting name.
3. `results` redoes each field whose fingerprint has changed.

`folder` joins these steps. No result is read back as an input, except once by `migration`.
"""
