"""A formula compiled once: like terms stacked, with every node's value and derivatives."""
