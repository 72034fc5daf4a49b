"""Along one dimension, each device owns some global indices and needs others.

Concatenate, slice, pad, reverse and the halos of windows are all this one problem.
"""
