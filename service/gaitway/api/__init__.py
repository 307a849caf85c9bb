"""The transports. They only translate: each use case lives elsewhere, once."""
