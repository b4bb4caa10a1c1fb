# shellcheck shell=bash
# Read by bash at the start of a job. It stands in for a login, so that `module` and the like are
# there, but what the job was submitted with wins over what a profile sets.

unset BASH_ENV
if shopt -q login_shell; then
  # The script asked for a real login, which may have replaced PATH.
  PATH=$SGE_BINARY_PATH:$PATH
  return
fi
_job_variables=$(set -o posix && export -p)
_job_directory=$PWD
_job_options=${-//[^aeuvx]/}
set +aeuvx

# shellcheck disable=SC1091
[[ -r /etc/profile ]] && . /etc/profile
for _job_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [[ -r $_job_profile ]]; then
    # shellcheck disable=SC1090
    . "$_job_profile"
    break
  fi
done

_job_path=$PATH
eval "$_job_variables" 2>/dev/null
# The default PATH, unlike one that came with -v or -V, gives way to the profile's.
if [[ $PATH == *"$SGE_BINARY_PATH:/usr/local/bin:/usr/bin:/bin" ]]; then
  PATH=${PATH%/usr/local/bin:/usr/bin:/bin}$_job_path
fi
builtin cd -- "$_job_directory" || exit
[[ $- == *i* ]] && alias logout=exit

unset _job_variables _job_directory _job_profile _job_path
eval "unset _job_options${_job_options:+; set -$_job_options}"
