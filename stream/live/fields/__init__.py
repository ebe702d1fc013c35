"""Each field's corrected map, totals and settled verdicts, kept up to date on the box.

`Keeper` feeds `Mapper` with the records and statements of the box and of its peers. `Tracker` sorts
the records into fields, and `Store` keeps them on disk in short blocks. `lifecycle` says what
work a field needs. `FieldWork` does it in bounded pieces, so memory does not grow with the season.
"""
