"""The MCP server, through which a host's model reaches Creche."""
