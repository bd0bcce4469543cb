"""Working out what the numbers in detectors' files mean, and making them ready to be stored."""
