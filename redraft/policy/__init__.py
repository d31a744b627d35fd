"""Replayed: the pure decisions and state transitions of a run. No I/O, and no Temporal."""
