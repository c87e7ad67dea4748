"""What every other room builds on: records, errors, limits and values."""
