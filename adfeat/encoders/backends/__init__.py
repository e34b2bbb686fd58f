"""The only callers of torch's private operators. Each call has a fallback to public ones."""
