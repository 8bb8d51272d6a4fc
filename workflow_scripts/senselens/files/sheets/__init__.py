"""A user's table, as she saved it: CSV, Excel, JSON or Parquet."""
