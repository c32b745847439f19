"""Checking the processes that would run a fit, and compiling their kernels ahead of it."""
