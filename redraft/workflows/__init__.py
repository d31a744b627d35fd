"""Replayed: the Temporal workflows. They apply `policy`, schedule activities and receive signals."""
