# Build rules for the maths functions and matmul.
