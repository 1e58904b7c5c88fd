"""Saddle beside its peers: `python -m benchmarks.speed` and `python -m benchmarks.lqg_experiment`."""
