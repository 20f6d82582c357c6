#!/bin/sh
# Adds this copy of Shardscope to your menu, your PATH and the programs that open .shardscope files.
# `install.sh --remove` takes it out again. The folder itself stays where it is.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}
link=$HOME/.local/bin/shardscope
entry=$data/applications/shardscope.desktop
icon=$data/icons/hicolor/scalable/apps/shardscope.svg
type=$data/mime/packages/shardscope.xml

if [ "${1:-}" = --remove ]; then
    rm -f "$entry" "$icon" "$type"
    if [ -L "$link" ]; then rm "$link"; fi
else
    for file in "$link" "$entry" "$icon" "$type"; do mkdir -p "$(dirname "$file")"; done
    if [ -e "$link" ] && [ ! -L "$link" ]; then
        echo "$link is another program; move it away first." >&2
        exit 1
    fi
    ln -sf "$here/shardscope" "$link"
    cp "$here/shardscope.svg" "$icon"
    cp "$here/shardscope.xml" "$type"
    { grep -v '^Exec=' "$here/shardscope.desktop"; printf 'Exec="%s" %%f\n' "$link"; } > "$entry"
fi
if command -v update-mime-database > /dev/null; then update-mime-database "$data/mime"; fi
if command -v update-desktop-database > /dev/null; then update-desktop-database "$data/applications"; fi
echo Done.
