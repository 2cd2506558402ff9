"""What ties fields to models and training loops."""
