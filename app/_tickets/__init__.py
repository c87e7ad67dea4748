"""Reads lists of tickets, and finds which of them have landed."""
