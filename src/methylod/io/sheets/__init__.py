"""Small tables, and matching their rows to samples."""
