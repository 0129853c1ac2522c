"""Trees and forests from Dask frames. `docs/architecture.md` explains the method."""
