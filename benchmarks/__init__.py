"""Benchmarks: every published figure comes from one of these."""
