"""Galleries of descriptors, in Qdrant Edge or on a Qdrant server."""
