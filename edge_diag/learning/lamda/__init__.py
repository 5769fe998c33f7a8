"""LAMDA's published learning rule."""
