"""Not replayed: operations on the text of drafts, shared by evaluators and strategies."""
