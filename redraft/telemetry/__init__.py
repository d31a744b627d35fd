"""Traces, metrics and a health endpoint. Each is loaded and run only when it is enabled."""
