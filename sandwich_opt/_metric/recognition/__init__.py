"""Using a learned distance: decision rules, retrieval and verification."""
