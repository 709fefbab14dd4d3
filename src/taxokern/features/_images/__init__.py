"""Reading and hashing images, and passing them to threads or workers."""
