"""The handlers of wire requests. They hold no state."""
