"""From video to sequence to descriptor, without a server."""
