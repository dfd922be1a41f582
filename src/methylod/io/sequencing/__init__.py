"""Counts of reads at positions of the genome."""
