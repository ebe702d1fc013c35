"""Each machine's track: order, clock, positions, speed, heading and turns."""
