"""Users' tables, labels and weights to numbers, and back."""
