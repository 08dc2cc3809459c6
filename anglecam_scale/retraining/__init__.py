"""Fine-tuning on a user's labels, by hand or on a schedule. See docs/training.md."""
