"""Says where DGL comes from. Everything else is in setup.cfg."""

import sys
from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

(metadata := ConfigParser()).read("setup.cfg")
required = metadata["options"]["install_requires"].strip().splitlines()
if sys.version_info >= (3, 13):  # DGL publishes no wheel for these, so that folder makes one
    # First, or pip would look for the plain requirement in the index, and give up.
    required.insert(0, f"dgl @ {Path('dgl_wheel').resolve().as_uri()} ; python_version >= '3.13'")
setup(install_requires=required)
