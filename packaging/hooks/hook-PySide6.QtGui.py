"""Leaves out the Qt plugins that the app never loads, before PyInstaller gathers the libraries that they link."""

import re

from PyInstaller.utils.hooks.qt import add_qt6_dependencies  # pyright: ignore[reportMissingImports]

_UNUSED = re.compile(
    r"egldeviceintegrations|[/\\]generic[/\\]|q(gtk|eglfs|linuxfb|minimal|vkkhrdisplay|vnc|pdf|tiff|webp|tga|wbmp)"
)

hiddenimports, _binaries, datas = add_qt6_dependencies(__file__)
binaries = [entry for entry in _binaries if not _UNUSED.search(entry[0])]
