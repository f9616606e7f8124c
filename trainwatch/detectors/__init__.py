"""One package for each kind: which evidence it wants, and the verdict from whatever arrived."""
