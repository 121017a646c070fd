"""The stage that scores cells, and the reducer that turns their log-probs into predictions."""
