"""`ssgan features`, from a checkout."""

from _checkout import main

main("features")
