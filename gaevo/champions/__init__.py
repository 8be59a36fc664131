"""Using a champion after its run: load, predict, evaluate and export."""
