"""`ssgan sweep`, from a checkout."""

from _checkout import main

main("sweep")
