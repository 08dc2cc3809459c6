"""Where photos come from. Every source yields the same catalogue columns."""
