"""A solve: its starts, the loop that has a method judged, and the account."""
