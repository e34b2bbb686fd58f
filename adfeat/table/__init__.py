"""Reading and writing user tables: CSV, TSV and Excel files, and DataFrames."""
