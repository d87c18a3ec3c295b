"""Real arms: their files, drivers and cameras. None of it has run on hardware."""
