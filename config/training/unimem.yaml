# UniMem, with text and keyframes. The schedule suits a --base.
format_version: 1
memory:
  name: unimem
  settings:
    grid: 1  # the compact encoder puts the whole scene in every token
schedule:
  steps: 6000
