"""Read a source of images into cached uint8 arrays."""
