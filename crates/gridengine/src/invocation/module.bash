# shellcheck shell=bash
# Read by bash at the start of a job that gets no profile, until it asks for `module`.

unset BASH_ENV
if shopt -q login_shell; then
  PATH=$SGE_BINARY_PATH:$PATH
elif ! declare -F module >/dev/null; then
  module() {
    unset -f module
    # shellcheck disable=SC1090,SC1091
    . "$SGE_ROOT/$SGE_CELL/common/profile.bash"
    module "$@"
  }
fi
