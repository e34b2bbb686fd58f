"""The `adfit` command."""
