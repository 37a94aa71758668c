"""Feature spaces: what a sandwich or a slab is asked in each, and what it keeps of the answer."""
