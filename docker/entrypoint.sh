#!/bin/bash
set -e
# shellcheck disable=SC1091
. "$(dirname "$0")/install/setup.bash"
# By exec, so that a stop reaches kemo and the arms can park.
exec "$@"
