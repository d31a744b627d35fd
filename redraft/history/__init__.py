"""Reading runs from Temporal's history, for clients and for the activities of a batch."""
