provider: ssh
static: {host: build, port: 22}
lease: {ttl: 1h30m, idleTimeout: 90s}
sync:
  exclude: &big [dist, "*.log"]
  failBytes: 20GiB
  timeout: 1.5m
env:
  allow: [CI, "APP_*"]
actions: {workflow: ci.yml, matrix: {node: 22}}
aws: {sshCIDRs: [192.0.2.0/24]}
broker: {url: "https://example.com:8443/a"}
profiles:
  slow: {env: {A: 1.10}}
jobs:
  test: {command: make test, artifactGlobs: ["out/**/*.png"], downloads: [a=b]}
