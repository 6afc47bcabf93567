"""The typed configuration, its files and its presets."""
