"""What a run leaves behind: result and model files, and plots."""
