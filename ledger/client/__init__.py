"""The Python API over a file or a URL, from a request to its draft, its signature and its receipt."""
