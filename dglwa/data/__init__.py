"""Reads graphs from files, tables and other libraries; the built-in data sets."""
