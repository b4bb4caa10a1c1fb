#!/bin/bash
# The metadata service hands out the user data and, on the master, the role's credentials.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if command -v nft >/dev/null; then
  nft -f - <<'RULES'
table ip clusterctl
flush table ip clusterctl
table ip clusterctl {
  chain output {
    type filter hook output priority 0;
    ip daddr 169.254.169.254 meta skuid != 0 reject
  }
}
RULES
elif [[ -z $(ip rule list priority 10) ]]; then
  ip rule add priority 10 to 169.254.169.254 uidrange 1-4294967294 prohibit
fi
