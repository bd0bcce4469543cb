"""Shows a result: in the terminal, a notebook, a spreadsheet and the browser."""
