profile: ci
class: beast
lease:
  idleTimeout: 45m
sync:
  exclude: [docs/videos]

profiles:
  ci:
    env:
      NODE_ENV: test
      allow: [SHOP_*]
    artifactGlobs: [build/*.txt]
    doctor:
      enabled: true
      tools: [sh, git]
      minDiskGB: 0
    presets:
      smoke:
        command: sh check.sh {{scenario}}
        env:
          REGION: "{{region}}"
        preflight: true
        proofTemplate: release
    proofTemplates:
      release:
        behaviorAddressed: Checkout works for {{scenario}}.
        realEnvironmentTested: "{{provider}} in {{region}}, run {{runId}}"
        notTested: Refunds.

presets:
  smoke:
    command: echo the profile's preset wins

run:
  preflightTools: [git]

jobs:
  test:
    class: standard
    profile: ci
    label: nightly
    shell: true
    command: >
      sh check.sh all &&
      cp samples/jest.xml build/junit.xml
    junit: [build/junit.xml]
    requiredArtifacts: [build/summary.txt]
    downloads: [build/summary.txt=build/latest.txt]
    stop: always
  lint:
    command: test -f check.sh && echo "clean tree"
