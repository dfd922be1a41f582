"""Raw arrays: from intensities to betas and quality control."""
