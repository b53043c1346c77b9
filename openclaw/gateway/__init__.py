"""The gateway: three chat APIs over one request, token-exact capture, and the linking of feedback."""
