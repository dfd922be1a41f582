"""Estimators: from a library and betas to fractions."""
