"""`ssgan prepare`, from a checkout."""

from _checkout import main

main("prepare")
