"""The Ollama server that runs `local:` models, and importing models into it."""
