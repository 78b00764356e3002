"""Reading and writing CSV and Excel tables."""
