"""What stands between a trained adapter and the people who use it."""
