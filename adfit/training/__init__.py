"""Fitting a model. Nothing in this package reads a test row's label."""
