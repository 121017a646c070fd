"""Token ids in, token log-probs out."""
