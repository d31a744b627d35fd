"""Integration with Temporal: connections, payloads, storage drivers, search attributes and RPC errors."""
