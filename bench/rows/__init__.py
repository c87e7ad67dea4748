"""One module a row. Its docstring gives the method, and `measure(lab)` carries it out."""
