"""A batch without Temporal: its rows, its budget, what each row needs next, its output and its summary."""
