"""The anglecam-scale command."""
