"""What every other room builds on: records, errors, limits, values and text."""
