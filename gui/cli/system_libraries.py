"""The Linux libraries that Qt's wheels need but do not ship.

Standard library only: the bootstrap script reads this too.
"""

import ctypes
import os
import shutil
import sys

# Library: its package on Debian or Ubuntu, on Fedora, and on Arch, as in _INSTALLERS.
_FOR_DRAWING = {
    "libEGL.so.1": "libegl1 libglvnd-egl libglvnd",
    "libGL.so.1": "libgl1 libglvnd-glx libglvnd",
    "libglib-2.0.so.0": "libglib2.0-0 glib2 glib2",
    "libdbus-1.so.3": "libdbus-1-3 dbus-libs dbus",
    "libfontconfig.so.1": "libfontconfig1 fontconfig fontconfig",
    "libxkbcommon.so.0": "libxkbcommon0 libxkbcommon libxkbcommon",
    "libX11.so.6": "libx11-6 libX11 libx11",
}
_FOR_X11 = {
    "libxcb-cursor.so.0": "libxcb-cursor0 xcb-util-cursor xcb-util-cursor",
    "libxcb-icccm.so.4": "libxcb-icccm4 xcb-util-wm xcb-util-wm",
    "libxcb-image.so.0": "libxcb-image0 xcb-util-image xcb-util-image",
    "libxcb-keysyms.so.1": "libxcb-keysyms1 xcb-util-keysyms xcb-util-keysyms",
    "libxcb-randr.so.0": "libxcb-randr0 libxcb libxcb",
    "libxcb-render.so.0": "libxcb-render0 libxcb libxcb",
    "libxcb-render-util.so.0": "libxcb-render-util0 xcb-util-renderutil xcb-util-renderutil",
    "libxcb-shape.so.0": "libxcb-shape0 libxcb libxcb",
    "libxcb-shm.so.0": "libxcb-shm0 libxcb libxcb",
    "libxcb-sync.so.1": "libxcb-sync1 libxcb libxcb",
    "libxcb-util.so.1": "libxcb-util1 xcb-util xcb-util",
    "libxcb-xfixes.so.0": "libxcb-xfixes0 libxcb libxcb",
    "libxcb-xkb.so.1": "libxcb-xkb1 libxcb libxcb",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0 libxkbcommon-x11 libxkbcommon-x11",
    "libX11-xcb.so.1": "libx11-xcb1 libX11-xcb libx11",
}
_FOR_WAYLAND = {
    "libwayland-client.so.0": "libwayland-client0 libwayland-client wayland",
    "libwayland-cursor.so.0": "libwayland-cursor0 libwayland-cursor wayland",
}
_INSTALLERS = ("apt-get install -y", "dnf install -y", "pacman -S --needed --noconfirm")


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _uses_wayland() -> bool:
    platform = os.environ.get("QT_QPA_PLATFORM")
    return platform.startswith("wayland") if platform else bool(os.environ.get("WAYLAND_DISPLAY"))


def install_command(for_window: bool) -> list[str]:
    """What root must run to get what is missing; empty if nothing is."""
    if sys.platform != "linux":
        return []
    wanted = dict(_FOR_DRAWING)
    if for_window:
        wanted |= _FOR_WAYLAND if _uses_wayland() else _FOR_X11
    distribution = next((i for i, installer in enumerate(_INSTALLERS) if shutil.which(installer.split()[0])), 0)
    missing = [packages.split()[distribution] for library, packages in wanted.items() if not _loads(library)]
    return [*_INSTALLERS[distribution].split(), *dict.fromkeys(missing)] if missing else []
