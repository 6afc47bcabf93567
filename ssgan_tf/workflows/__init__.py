"""Commands on one run, as Python functions."""
