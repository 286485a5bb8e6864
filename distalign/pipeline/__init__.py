"""From what is left to do, to a Dask graph, to a run. One runner serves every command."""
