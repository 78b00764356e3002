"""EKAGen and its parts."""
