"""What ships in the wheel for R: the sources that rpy2 loads, and the Python side of the R package."""
