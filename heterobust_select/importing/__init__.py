"""Working out what the image ids, boxes, labels and scores of a file mean, and applying that."""
