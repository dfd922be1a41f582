"""Choosing a library's CpGs, and checking the arrays behind it."""
