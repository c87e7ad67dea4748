"""Creche holds coding agents to a workflow written in Python."""
