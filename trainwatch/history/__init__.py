"""All state that is derived from records. Everything here is bounded, however long the run."""
