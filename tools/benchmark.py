"""`ssgan benchmark`, from a checkout."""

from _checkout import main

main("benchmark")
