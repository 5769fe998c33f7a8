"""Charts, axes and SVG primitives."""
