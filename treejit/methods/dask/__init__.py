"""Trees and forests from Dask frames. `docs/scaling.md` explains the method."""
