"""`ssgan train`, from a checkout."""

from _checkout import main

main("train")
