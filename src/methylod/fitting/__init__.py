"""From samples and a reference to fractions and their errors: what `tl` and `references` share."""
