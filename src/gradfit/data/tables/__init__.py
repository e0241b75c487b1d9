"""Tables with named columns: frames in memory, and files read block by block."""
