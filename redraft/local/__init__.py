"""What Redraft runs on the user's own machine: the embedded Temporal server and local models."""
