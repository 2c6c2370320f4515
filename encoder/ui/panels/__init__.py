"""What is in view on every tab."""
