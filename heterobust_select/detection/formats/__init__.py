"""The readers and writers of detectors' files. A reader gives the numbers as the file has them."""
