# Sets up a box for crabbox, which runs these steps itself, or has GitHub run them with `--github-runner`.
name: crabbox
on:
  workflow_dispatch:
    inputs:
      crabbox_id:
        description: The lease's id
        required: true
      crabbox_runner_label:
        description: The label of the lease's runner
        required: true
      crabbox_keep_alive_minutes:
        description: How long the job and its services stay up
        default: "90"
      crabbox_job:
        description: A name that the ready marker repeats
        default: hydrate
permissions:
  contents: read
jobs:
  hydrate:
    runs-on: [self-hosted, "${{ inputs.crabbox_runner_label }}"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # STEPS
      # Add your own set-up steps here.
      - name: Mark the box ready
        env:
          LEASE: ${{ inputs.crabbox_id }}
          JOB: ${{ inputs.crabbox_job }}
        run: |
          marker=$HOME/.crabbox/actions/$LEASE
          mkdir -p "${marker%/*}"
          # Later commands get what this file exports.
          printf "export PATH='%s'\n" "$PATH" >"$marker.env.sh"
          printf '%s\n' "WORKSPACE=$GITHUB_WORKSPACE" "RUN_ID=$GITHUB_RUN_ID" "JOB=$JOB" \
            "ENV_FILE=$marker.env.sh" "READY_AT=$(date -u +%FT%TZ)" >"$marker.draft"
          mv "$marker.draft" "$marker.env"
      - name: Stay alive until the lease ends
        env:
          LEASE: ${{ inputs.crabbox_id }}
          MINUTES: ${{ inputs.crabbox_keep_alive_minutes }}
        run: |
          end=$(($(date +%s) + MINUTES * 60))
          while [ "$(date +%s)" -lt "$end" ] && [ ! -e "$HOME/.crabbox/actions/$LEASE.stop" ]; do sleep 1; done
