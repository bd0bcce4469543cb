"""One public function for each job. The commands and the Python API both call these."""
