"""Choosing a team on the selection images. It sees scores, costs and diversity, never boxes."""
