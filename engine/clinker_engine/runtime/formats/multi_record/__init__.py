"""CSV and fixed-width files in which a tag selects the layout of each record."""
