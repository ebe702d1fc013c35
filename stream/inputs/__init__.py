"""Turns the bytes of a port or a file into records. Decoders do no I/O and read no clock."""
