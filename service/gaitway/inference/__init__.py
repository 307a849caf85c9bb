"""From sequences to descriptors, in this process or through Triton."""
