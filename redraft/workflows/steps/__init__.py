"""One module for each kind of step in `policy.steps`."""
