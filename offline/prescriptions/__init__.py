"""The `prescribe` command: rates by zone or by nutrient removal, as a terminal's USB stick."""
