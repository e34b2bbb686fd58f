"""Rendering results as JSON, tables and HTML pages. This package computes no result and writes no file."""
