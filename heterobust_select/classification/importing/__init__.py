"""Working out what the numbers in classifiers' files mean, and making them ready to be stored."""
