"""What generated solvers are made of.

The generator copies the definitions that a model needs into one file, so these modules import nothing but torch,
NumPy, the standard library and each other, and no two of them define the same name.
"""
