"""Files: atomic writes, .npz archives, images and plots."""
