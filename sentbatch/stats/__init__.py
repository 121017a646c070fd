"""Metrics, resampling, agreement and linear fits, on plain arrays."""
