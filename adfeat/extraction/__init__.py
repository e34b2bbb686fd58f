"""Planning and computing the features that a cache lacks."""
