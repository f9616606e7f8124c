"""The incidents for what grows and what runs out."""
