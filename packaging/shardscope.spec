# Read by PyInstaller, which bundle.py runs on an installed copy of the wheel.
import os
import sys

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

icon = os.environ["SHARDSCOPE_ICON"]

analysis = Analysis(
    ["launcher.py"],
    datas=[
        *collect_data_files("shardscope.resources"),
        *collect_data_files("shardscope.docs"),
        *collect_data_files("font_source_sans_pro", includes=["**/*-Regular.ttf", "**/*-Bold.ttf"]),
        *copy_metadata("shardscope"),
    ],
    hiddenimports=["shardscope.resources", "font_source_sans_pro"],
    excludes=[
        *("tkinter", "scipy", "pytest", "setuptools", "matplotlib", "pandas", "readline"),
        *("PIL._avif", "PIL._webp", "PIL._imagingcms"),  # the app needs Pillow only for PNG and GIF
        *("PySide6.QtNetwork", "_ssl", "_hashlib"),  # it uses no network, and hashlib works without OpenSSL
    ],
    hookspath=[os.path.join(SPECPATH, "hooks")],
)
program = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="shardscope",
    icon=None if sys.platform == "linux" else icon,
    console=sys.platform != "darwin",
    hide_console="hide-early" if sys.platform == "win32" else None,  # a console only where the user already has one
)
datas = [entry for entry in analysis.datas if "translations" not in entry[0]]  # the app speaks only English
folder = COLLECT(program, analysis.binaries, datas, name="shardscope")
if sys.platform == "darwin":
    BUNDLE(folder, name="Shardscope.app", icon=icon, bundle_identifier="app.shardscope.Shardscope")
