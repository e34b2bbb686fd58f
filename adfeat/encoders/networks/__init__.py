"""Network architectures that are implemented here instead of imported from a library."""
