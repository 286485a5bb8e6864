"""One anatomy and a few modes of motion in 3D, fitted to all frames of all stacks."""
