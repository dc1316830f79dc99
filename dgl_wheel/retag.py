"""A build back end that offers DGL's own wheel to a Python later than 3.12, its last.

DGL's library does not link against Python. The wheel's one extension module is optional: where
it does not load, DGL calls the same library through ctypes. So only the wheel's tags must change.
"""

import subprocess
import sys
from pathlib import Path


def _run(tool: str, *arguments: str) -> str:
    command = [sys.executable, "-m", tool, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Download the wheel for Python 3.12, retag it, and return its new name."""
    for_python_312 = ["--python-version", "3.12", "--only-binary", ":all:", "--no-deps"]
    _run("pip", "download", *for_python_312, "--dest", wheel_directory, "dgl>=2.1")
    [wheel] = Path(wheel_directory).glob("dgl-*-cp312-*.whl")
    return _run("wheel", "tags", "--python-tag", "py3", "--abi-tag", "none", "--remove", str(wheel))
