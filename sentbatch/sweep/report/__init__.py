"""A sweep's tables, figures and page."""
