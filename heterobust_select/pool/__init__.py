"""The Parquet cache: where pools live, their manifest, reading, and atomic writes."""
