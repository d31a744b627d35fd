"""Statistics on evaluations, computed in the client."""
