"""Measuring models on held-out ads."""
