"""Running models on images and video: into a pool, or as a deployed team."""
