"""OpenClaw-RL: a self-hosted model that learns from what you say to it."""
