"""Running classifiers on images: into a pool, or as a deployed team."""
