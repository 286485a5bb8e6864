"""Free-breathing 2D MR slices in, consistent 4D volumes out."""
