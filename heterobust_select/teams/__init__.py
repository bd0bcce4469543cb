"""A deployed team, whatever its task: its file, its members, a cascade's routing, and fusing files."""
