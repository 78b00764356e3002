"""Reading, checking and caching radiographs and volumes."""
