"""Replayed: the frozen data that a run writes to history. Add fields with defaults; never change a key or a default."""
