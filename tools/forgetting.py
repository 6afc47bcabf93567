"""`ssgan forgetting`, from a checkout."""

from _checkout import main

main("forgetting")
