"""Data frames, files and summary statistics to a checked sample."""
