"""The PyTorch networks. Serving runs their exported graphs and never imports this package."""
