"""From a global program with shardings to the program that each device runs."""
