"""Weighted alignment of any datasets. Arrays in, arrays out."""
