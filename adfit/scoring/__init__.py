"""Applying a model to ads: scores, comparisons and explanations."""
