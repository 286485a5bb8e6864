"""The stored layout, and the only code that knows Zarr."""
