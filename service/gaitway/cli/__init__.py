"""The `gaitway` command."""
