"""A run, shaped for the templates. Nothing here does I/O."""
