"""Commands over many runs, or none."""
