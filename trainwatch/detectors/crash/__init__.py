"""Explains a crash by its first cause: `first` picks the failure, `cause` names it, `verdict` writes the incident."""
