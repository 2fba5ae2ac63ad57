"""The learned likelihood of a merger, and stored models."""
