# Copy this to ~/.config/clusterctl/config.yaml. docs/config.md lists every key.
# Credentials never go in this file: clusterctl uses the usual AWS settings.

default: laptop                       # pick another with `clusterctl start -c genomics NAME`

clusters:
  laptop:
    provider: local                   # nodes are processes on this computer
    pools:
      compute: {min: 0, max: 4, slots: 2, memory: 4G}

  genomics:
    provider: ec2
    region: us-east-1
    image: debian-12                  # or ubuntu-24.04, al2023, ami-...
    user: sgeadmin                    # who jobs and logins run as
    # ssh_from: [203.0.113.0/24]      # who may reach SSH; anywhere by default
    shared_home: nfs
    home: {size: 200G}
    master: {instance_type: m7i.large}
    pools:
      compute: {instance_type: c7i.4xlarge, min: 0, max: 20, spot: true}
      bigmem: {instance_type: r7i.4xlarge, min: 0, max: 2, disk: 500G}
    autoscale: {policy: idle, idle_timeout: 5m}
    plugins:
      - sge: {master_is_exec_host: false}

  genomics-trial:                     # the same, with two fixed workers and no bigmem pool
    extends: genomics
    pools:
      compute: {count: 2, spot: false}
      bigmem: null
    autoscale: false
