"""What users write: job files, grids, model settings and site profiles."""
