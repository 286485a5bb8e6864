"""Starting or joining a Dask cluster, and the Jobs page of its dashboard."""
