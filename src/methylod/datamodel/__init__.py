"""The labelled layer: names and validation between AnnData and the arrays of `core`."""
