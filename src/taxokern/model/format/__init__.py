"""The model file: its zip container, the values that it holds, and a schema per stored class."""
