"""Image encoders, which turn images into grids of features."""
