"""Runs programs: `compile` and `Program`, the backends behind them, and MPI."""
