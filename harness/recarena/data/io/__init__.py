"""Parse CSV, Excel, Parquet, JSON and archives into tables of text."""
