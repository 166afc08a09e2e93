"""`run`: plan a run or resume one."""
