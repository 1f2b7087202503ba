"""What `check` and `score` return in Python, and its way into DataFrames and AnnData."""
