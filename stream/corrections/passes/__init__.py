"""The passes on the ground: widths, overlap, pass ends and the seams between passes."""
