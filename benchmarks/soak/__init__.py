"""Many concurrent runs, while workers and the server are killed, the provider fails and clients send signals."""
