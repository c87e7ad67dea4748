"""An agent as a host: what its hooks and its calls of Creche's tools mean."""
