"""The one loop: scoring in blocks, the champion, and when to stop."""
