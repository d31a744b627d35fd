"""The review page and the JSON API: thin layers over the client."""
