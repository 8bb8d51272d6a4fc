"""The report's frame, the figures' style and the exports. Nothing here knows any one stage."""
