"""`sentbatch annotate`: a survey's labels, review sheets and shares."""
