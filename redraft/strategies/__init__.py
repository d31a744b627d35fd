"""Not replayed: planning a round, building its prompts and parsing its replies. Runs in activities."""
