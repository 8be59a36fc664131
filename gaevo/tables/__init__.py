"""From a table as people save it to numbers that a network can take."""
