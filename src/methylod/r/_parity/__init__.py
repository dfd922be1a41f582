"""Comparing our answers with those of the R originals."""
