"""Does units of work in other processes, here or on a Dask cluster."""
