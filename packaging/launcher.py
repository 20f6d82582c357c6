"""The standalone app's entry point."""

# pyright: reportMissingImports=false
# An editable install finds the package through an import hook, which pyright cannot follow.

import os
import sys

from shardscope.gui.cli.main import main

# PyInstaller points the loader at the bundle's libraries, which programs that the app starts must not inherit.
if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
    os.environ["LD_LIBRARY_PATH"] = original
else:
    os.environ.pop("LD_LIBRARY_PATH", None)
sys.exit(main())
