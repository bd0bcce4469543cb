"""A chosen team at work: its file, reading and checking its members' outputs, and fusing them."""
