"""`ssgan export`, from a checkout."""

from _checkout import main

main("export")
