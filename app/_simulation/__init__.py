"""What `creche.testing` puts in the place of a supervisor and its agents."""
