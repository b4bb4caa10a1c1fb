#!/bin/sh
# Runs the plugin script on standard input. Its files go in the folder $1.
# Its output goes to a file: a daemon that it starts would hold a pipe open.
script=$(mktemp "$1/hook.XXXXXX") && output=$(mktemp "$1/hook.XXXXXX") || exit
trap 'rm -f "$script" "$output"' EXIT
cat >"$script" || exit
bash "$script" </dev/null >"$output" 2>&1
status=$?
[ "$status" = 0 ] || tail -n 10 "$output" | tail -c 2000 >&2
umask 077
cat "$output" >>"$1/plugins.log"
exit "$status"
