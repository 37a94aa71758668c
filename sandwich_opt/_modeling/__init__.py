"""What a problem is made of: subproblems, terms, losses and results. Nothing here solves."""
