"""The Parquet cache: where pools live, their manifest, and atomic writes."""
