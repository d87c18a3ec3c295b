"""Video prediction from a picture and an instruction, after MAC."""
