"""From a path to bytes, text, JSON, tables and images. Nothing here knows about boxes."""
