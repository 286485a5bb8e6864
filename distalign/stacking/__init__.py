"""Slice stacking: from each slice's frames to a common state, and a choice of frames.

Arrays in, arrays out.
"""
