"""`ssgan sample`, from a checkout."""

from _checkout import main

main("sample")
