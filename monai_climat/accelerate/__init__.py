"""Optional fast paths. Each gives the same result as the plain code that it falls back to."""
