"""A judged loop with an MCP tool, through a real gateway on all three protocols."""
