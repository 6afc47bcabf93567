"""`ssgan evaluate`, from a checkout."""

from _checkout import main

main("evaluate")
