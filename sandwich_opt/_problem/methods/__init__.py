"""The methods, which propose points. None imports another, and none gives a status."""
