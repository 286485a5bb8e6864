"""Rigid registration of patches to each other, in 2D and 3D, while what they show moves.

`groupwise.register` is the whole method. Points are ([depth,] row, col) in a square frame whose
unit is about one pixel, so that a rigid transform there is rigid in mm.
"""
