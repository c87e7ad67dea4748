"""`creche demo`: one process, in a scratch project, through every real part of Creche."""
