"""Process-level services: startup, logging, signals, memory and random streams."""

__version__ = "0.1.0"
