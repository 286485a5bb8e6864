"""Fusion of overlapping patches (Gomez et al., 2019), in 2D and 3D. Arrays in, arrays out.

Equation numbers are the paper's. A method looks at a `Sketch` of all patches and gives a `Fusion`,
which then makes any part of its pictures from the same part of the full patches.
"""
