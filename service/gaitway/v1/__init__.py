"""The gRPC messages and stubs, written by proto/generate."""
