"""One module for each group of commands. `cli.app` has the table of names."""
