"""Model inputs from a table and a cache: features, metadata, labels and splits."""
