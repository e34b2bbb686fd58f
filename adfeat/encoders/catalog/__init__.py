"""One module for each encoder. The registry finds the `SPEC` of every module in this package."""
