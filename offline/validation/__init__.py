"""The published study of cleaning levels, run on the user's own fields."""
