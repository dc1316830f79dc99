"""Imports dglwa just before DGL is first imported, so that the two can come in either order.

`dglwa.pth` has Python import this at start-up, so it must import nothing itself.
"""

import sys


class _BeforeDGL:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "dgl":
            import dglwa  # noqa: F401


sys.meta_path.insert(0, _BeforeDGL)
