# The scheduler is part of clusterctl, so this plugin has settings and no scripts.
description: The Grid Engine compatible scheduler. It is on even when not listed.
settings:
  master_is_exec_host:
    description: Let the master run jobs. A master with no pools always does.
    type: boolean
    default: false
  slots_per_host:
    description: Slots on each node whose pool sets no `slots`. Otherwise one for each CPU.
    type: integer
    optional: true
    min: 1
    max: 100000
