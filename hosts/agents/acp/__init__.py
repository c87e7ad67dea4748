"""The Agent Client Protocol, through which any agent that speaks it takes tasks."""
