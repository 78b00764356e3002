"""What is fitted on validation data after training."""
