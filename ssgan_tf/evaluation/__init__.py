"""Feature extractors, sample quality and linear probes."""
