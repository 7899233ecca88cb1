"""Accuracy, speed and memory, measured against peer libraries in the same run. See docs/benchmarks.md."""
