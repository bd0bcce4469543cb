"""From a path or a URL to bytes, text, JSON, tables and images, and writing files safely."""
