"""The `adfeat` command, and the options and console output that `adfit` shares with it."""
