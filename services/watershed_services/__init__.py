"""Implements the seven stages. Each is a function from parameters and input files to output files."""
