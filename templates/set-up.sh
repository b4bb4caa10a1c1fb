#!/bin/bash
# The steps that turn a stock image into a node. Each is safe to repeat.
# clusterctl sends this file to a root shell, followed by calls of its functions.
# What a step prints is shown to the user as a warning.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin DEBIAN_FRONTEND=noninteractive LC_ALL=C
umask 022

fail() {
  echo "$*" >&2
  exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) || { tail -n 10 <<<"$output" >&2; return 1; }
}

# write_file PATH MODE TEXT. printf is built in, so the text is in no command line.
write_file() {
  mkdir -p "${1%/*}"
  (umask 077 && printf %s "$3" >"$1.new")
  chmod "$2" "$1.new"
  mv "$1.new" "$1"
}

append_once() {
  grep -qsxF -- "$2" "$1" || printf '%s\n' "$2" >>"$1"
}

# A first boot often runs the package manager itself, and neither apt-get update nor rpm waits.
when_unlocked() {
  local output
  until output=$("$@" 2>&1 </dev/null); do
    grep -qiE 'could not get lock|unable to (acquire|lock)|transaction lock' <<<"$output" ||
      { tail -n 5 <<<"$output" >&2; return 1; }
    sleep 2
  done
}

# need COMMAND DEBIAN_PACKAGE RPM_PACKAGE
need() {
  ! command -v "$1" >/dev/null || return 0
  # This waits for the stage of the first boot that chooses the package mirrors.
  systemctl start cloud-config.service 2>/dev/null || true
  if command -v apt-get >/dev/null; then
    [[ -v lists_are_fresh ]] || when_unlocked apt-get -o Acquire::Retries=3 update || return
    lists_are_fresh=
    when_unlocked apt-get -o Acquire::Retries=3 install -y --no-install-recommends "$2"
  else
    when_unlocked dnf install -y "$3"
  fi
}

# replace_host_key PRIVATE PUBLIC
replace_host_key() {
  write_file /etc/ssh/ssh_host_ed25519_key.pub 644 "$2"
  write_file /etc/ssh/ssh_host_ed25519_key 600 "$1"
  # Newer versions of sshd keep the old key in memory.
  systemctl try-reload-or-restart sshd.service 2>/dev/null ||
    quietly systemctl try-reload-or-restart ssh.service
}

# name_host NAME ADDRESS MASTER_ADDRESS
name_host() {
  write_file /etc/hostname 644 "$1"$'\n'
  printf %s "$1" >/proc/sys/kernel/hostname 2>/dev/null || hostname "$1"
  # The agent adds the other nodes.
  append_once /etc/hosts "127.0.0.1 localhost"
  append_once /etc/hosts "$2 $1"
  append_once /etc/hosts "$3 master"
}

guard_metadata() {
  need nft nftables nftables 2>/dev/null ||
    echo "nftables cannot be installed, so a weaker routing rule guards the metadata service"
  quietly systemctl enable --now clusterctl-firewall
}

# share_home VOLUME_ID CLIENTS
share_home() {
  if ! mountpoint -q /home; then
    local device status=0
    device=$(find_volume "$1")
    # Only a volume in which blkid finds nothing at all, status 2, is formatted.
    blkid -p "$device" >/dev/null || status=$?
    if ((status == 2)); then
      mkdir -p /home
      quietly mkfs.ext4 -m 0 -L clusterctl-home -d /home -E nodiscard "$device"
    fi
    append_once /etc/fstab "UUID=$(blkid -p -o value -s UUID "$device") /home ext4 nofail 0 2"
    systemctl daemon-reload
    quietly mount "$device" /home
  fi
  need exportfs nfs-kernel-server nfs-utils
  write_file /etc/exports.d/clusterctl.exports 644 \
    "/home $2(rw,sync,mountpoint,no_root_squash,no_subtree_check)"$'\n'
  write_file /etc/nfs.conf.d/clusterctl.conf 644 $'[nfsd]\nthreads=64\n'
  quietly systemctl enable nfs-server
  quietly systemctl restart nfs-server
}

find_volume() {
  local device
  for _ in {1..60}; do
    # The first name is what Nitro instances use, the second what Xen ones do.
    for device in "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${1/-/}" /dev/xvdf; do
      [[ -b $device ]] && echo "$device" && return
    done
    sleep 1
  done
  fail "the volume $1 for /home did not appear as a disk;" \
    "to do without a shared /home, set \`shared_home: none\`"
}

# mount_home MASTER_ADDRESS
mount_home() {
  need mount.nfs4 nfs-common nfs-utils
  append_once /etc/fstab "$1:/home /home nfs4 hard,_netdev,nofail,retry=5 0 0"
  systemctl daemon-reload
  mountpoint -q /home || quietly mount /home
  mountpoint -q /home || fail "the master's /home could not be mounted"
}

# add_user NAME UID PRIVATE_KEY AUTHORIZED_KEYS
add_user() {
  if ! getent passwd "$1" >/dev/null; then
    getent group "$1" >/dev/null || quietly groupadd --gid "$2" "$1"
    # `*` matches no password. With the default, `!`, sshd may take the account for locked.
    quietly useradd --uid "$2" --gid "$1" --create-home --shell /bin/bash --password '*' "$1"
  fi
  # So that the daemons' logs can be read without root.
  quietly usermod --append --groups systemd-journal "$1"
  # Outside /home, so that logins work when it is full, unshared or tidied up.
  write_file "/etc/ssh/clusterctl/$1.key" 600 "$3"
  chown "$1" "/etc/ssh/clusterctl/$1.key"
  write_file "/etc/ssh/clusterctl/$1.authorized" 644 "$4"
}

allow_sudo() {
  need sudo sudo sudo
  write_file /etc/sudoers.d/clusterctl 440 "$1 ALL=(ALL) NOPASSWD:ALL"$'\n'
}

# link_commands BINARY NAME... /usr/local/bin serves `ssh node001 qstat`, which reads no profile.
link_commands() {
  local name
  for name in "${@:2}"; do
    ln -sf "$1" "${1%/*}/$name"
    ln -sf "$1" "/usr/local/bin/$name"
  done
  ln -sf "$1" /usr/local/bin/
}

start_daemons() {
  quietly systemctl enable --now "${@/#/clusterctl-}"
}
