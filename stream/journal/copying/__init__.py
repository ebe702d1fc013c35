"""Copies journals from a box to other boxes and to the office.

A journal's files only grow, so a copy is brought up to date by appending the bytes that it lacks,
and its own length says where to resume. `offer` is the box's side, `fetch` the other side, and
`copies` the folder that is filled.
"""
