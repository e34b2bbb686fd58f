"""The benchmarks behind docs/speed.md and docs/accuracy.md. Timings are compared as ratios within one run."""
