"""How fast the engine is, against a model that takes no time: `python -m benchmarks.engine --help`."""
