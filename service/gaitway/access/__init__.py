"""Who may do what, with whose consent, and the proof of it."""
