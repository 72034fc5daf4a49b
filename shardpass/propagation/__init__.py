"""Spreads a few shardings over a whole module. `pipeline.py` lists the steps; docs/propagation.md explains them."""
