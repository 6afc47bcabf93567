"""One module per command: each defines its flags and makes one call."""
