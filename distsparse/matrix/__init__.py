"""One rank's block of X (dense, sparse or tiled) and the two ways blocks form a whole."""
