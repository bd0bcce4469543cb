"""The readers and writers of classifiers' files. A reader gives the numbers as the file has them."""
