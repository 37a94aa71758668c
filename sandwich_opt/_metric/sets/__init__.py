"""From raw data to subspaces: frames, their weights and scaling, and their leading directions."""
