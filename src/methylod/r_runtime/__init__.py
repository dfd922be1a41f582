"""Starting R and calling it. Only this package imports rpy2; `methylod.r` holds what users call."""
