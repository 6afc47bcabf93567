"""The exception that skips one file without ending the preparation of its source."""


class UnusableImageError(Exception):
    """The message is the reason that the summary gives for the skipped file."""
