"""Growing many trees on drawn rows."""
