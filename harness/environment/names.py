"""The packages that imgmatrix treats apart from the others."""

PILLOW, FORK = "pillow", "pillow-simd"
PILLOWS = (PILLOW, FORK)
TORCHES = ("torch", "torchvision")
JPEGS = ("libjpeg-turbo", "ijg")
CHOSEN_BY_AXES = (*PILLOWS, *TORCHES, *JPEGS)
# A cell always gets these from an index, whatever address a requirements file gives for them.
FROM_AN_INDEX = ("numpy", *CHOSEN_BY_AXES)
