"""A photo's biome and season, the maps behind them, and switching an output to another map."""
