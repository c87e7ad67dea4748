"""Finding out which agents on this machine are usable."""
