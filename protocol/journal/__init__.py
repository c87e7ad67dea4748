"""What is stored for ever: events, and the effects, tasks and costs that they hold."""
