"""Maps that say which biome a point lies in, and switching an output from one to another."""
