"""The flow delay between the header and the sensor, and the mixing of the grain."""
