"""The command line. A command declares its flags, calls one public function, and prints the result."""
