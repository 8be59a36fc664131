"""Problems draw cases, score a block of genomes on them, and test the champion."""
