"""Fitted models in the forms that other libraries read."""
