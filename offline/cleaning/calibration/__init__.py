"""Calibration of a season's fields from weighed loads.

`evidence` measures each field by itself, `season` fits all the evidence at once, and `applying`
scales one field. What passes between them is plain JSON, so that a folder of maps can keep it.
"""
