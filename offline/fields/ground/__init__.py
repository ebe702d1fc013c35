"""Which fields there are: by ground, season, crop and name."""
