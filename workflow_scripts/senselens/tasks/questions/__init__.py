"""Users' own files of questions."""
