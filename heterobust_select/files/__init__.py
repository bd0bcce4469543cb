"""From a path to bytes, text, JSON, tables and images, and writing files safely."""
