"""Tokens spent per passing result, by Redraft and its peers, on one model with the same checks."""
