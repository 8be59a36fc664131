"""Tic-tac-toe, learnt from the rules and from outcomes alone."""
