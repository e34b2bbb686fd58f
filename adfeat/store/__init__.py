"""The cache: fingerprints, shards, the index and the view."""
