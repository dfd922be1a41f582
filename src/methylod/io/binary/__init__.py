"""Matrices in AnnData, Parquet and R files."""
