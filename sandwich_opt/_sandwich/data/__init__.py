"""The points wherever they are kept, flats, and the objective that ties the two."""
