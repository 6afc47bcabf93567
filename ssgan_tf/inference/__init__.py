"""Use trained networks: sampling, features and export."""
