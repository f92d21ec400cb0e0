"""Throughput beside PyTorch. Run `python -m benchmarks.throughput`."""
