from .records import write_points as write_points
