"""The manual, which is installed so that Help can show it."""
