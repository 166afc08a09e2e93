"""Search an ordered list, a set of pins, the axes of two cells, or commits, for a change.

A search returns an outcome and `SearchNote` records. The commands own the options and the wording.
"""
