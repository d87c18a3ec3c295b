"""Generated scenes that look like a laboratory's table: wood, shared prints, duplicates and orientations."""
