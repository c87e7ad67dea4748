"""Benchmarks of Creche beside its peers. Run them with `scripts/bench`."""
