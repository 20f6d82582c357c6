<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-shardscope">
    <comment>Shardscope scenario</comment>
    <sub-class-of type="text/plain"/>
    <icon name="shardscope"/>
    <glob pattern="*.shardscope"/>
  </mime-type>
</mime-info>
