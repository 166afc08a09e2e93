"""The code that runs inside cells.

It runs on Python 3.8 and newer, with the standard library and the libraries under test alone.
Its imports are relative, because a cell loads the package under a private name.
"""

import os

FOLDER = os.path.dirname(os.path.realpath(__file__))
START = os.path.join(FOLDER, "start.py")
# The prefix of the path of each of our own files.
OWN_FILES = os.path.dirname(FOLDER) + os.sep
