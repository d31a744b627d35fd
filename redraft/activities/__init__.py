"""Not replayed: the activities, which are the only code in a run that does I/O."""
