"""The kinds of outcome that can be learned. `_task.py` has the contract that each one keeps."""
