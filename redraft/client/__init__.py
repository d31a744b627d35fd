"""The Python SDK: start, follow, signal and read runs."""
