"""Renders a result for the terminal, spreadsheets and the browser. Computes nothing."""
