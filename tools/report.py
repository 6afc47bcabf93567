"""`ssgan report`, from a checkout."""

from _checkout import main

main("report")
