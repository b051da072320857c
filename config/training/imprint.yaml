# IMPRINT with its recurrent encoder. The schedule suits a --base.
format_version: 1
memory:
  name: imprint
  settings:
    grid: 1  # the compact encoder puts the whole scene in every token
schedule:
  steps: 3000
