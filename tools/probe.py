"""`ssgan probe`, from a checkout."""

from _checkout import main

main("probe")
