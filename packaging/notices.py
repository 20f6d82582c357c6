"""Prints the third-party notices for the bundle in the folder given. It runs in the environment that was bundled."""

import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement  # which PyInstaller brings

_QT = """Qt and PySide6 are used under the GNU Lesser General Public License, version 3. They are separate shared
libraries in the folder _internal/PySide6, and you may replace them. Their source is at https://code.qt.io, and the
notices of the code that Qt itself includes are at https://doc.qt.io/qt-6/licenses-used-in-qt.html."""
_COMMON_LICENCES = Path("/usr/share/common-licenses")


def section(title: str, *texts: str) -> str:
    return "\n\n".join(["=" * 100 + f"\n{title}", *texts]) + "\n"


def dependencies_of(name: str) -> set[str]:
    """Direct or not, without those of its extras."""
    requirements = map(Requirement, distribution(name).requires or ())
    direct = {each.name for each in requirements if each.marker is None or each.marker.evaluate({"extra": ""})}
    return direct.union(*map(dependencies_of, direct))


def package_notice(package: Distribution) -> str:
    files = [file for file in package.files or () if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))]
    licence = package.metadata["License-Expression"] or package.metadata["License"] or ""
    return section(f"{package.name} {package.version}", licence, *(file.read_text("utf-8") for file in files))


def system_notices(bundle: Path) -> list[str]:
    """Of the libraries that PyInstaller copied from a Debian or Ubuntu build machine."""
    if not shutil.which("dpkg-query"):
        return []
    patterns = [f"*/{library.name}" for library in (bundle / "_internal").glob("lib*.so*") if not library.is_symlink()]
    found = subprocess.run(["dpkg-query", "--search", *patterns], capture_output=True, text=True, check=False).stdout
    files = sorted({Path("/usr/share/doc", line.partition(":")[0], "copyright") for line in found.splitlines()})
    common = [_COMMON_LICENCES / name for name in ("LGPL-2.1", "LGPL-3", "GPL-3", "Apache-2.0")]
    titled = {file.parent.name: file for file in files} | {file.name: file for file in common}
    return [section(title, file.read_text("utf-8", "replace")) for title, file in titled.items() if file.exists()]


if __name__ == "__main__":
    places = Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix)
    python = [file.read_text("utf-8") for place in places if (file := place / "LICENSE.txt").exists()]
    notices = [section("Qt", _QT), section(f"Python {sys.version.split()[0]}", *python[:1])]
    bundled = sorted(dependencies_of("shardscope") | {"pyinstaller"}, key=str.lower)
    notices += [package_notice(distribution(name)) for name in bundled] + system_notices(Path(sys.argv[1]))
    sys.stdout.buffer.write("\n".join(notices).encode())
