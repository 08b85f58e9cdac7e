"""Applies the patch files beside it to the MiniStack that has just been installed."""

import sys
import sysconfig
from pathlib import Path

import patch_ng

for path in sorted(Path(__file__).parent.glob("*.patch")):
    if not patch_ng.fromfile(path).apply(root=sysconfig.get_path("purelib")):
        sys.exit(f"{path.name} does not fit this version of MiniStack")
