# `openclaw-rl deploy` registers these and runs a worker for them. See docs/operations.md.
name: openclaw-rl

pull:
  - openclaw.bundle.find_flows: {}

# None has a concurrency limit. A restart of the server can crash a run that holds a lease, and a dead run can
# block its successor, so a lock on data_dir keeps the loop single.
deployments:
  - name: online
    entrypoint: flows/online.py:online
    work_pool: &pool
      name: openclaw-rl

  - name: offline
    entrypoint: flows/replay.py:offline
    work_pool: *pool

  - name: nightly
    entrypoint: flows/evaluate.py:nightly
    work_pool: *pool
    schedules:
      - slug: nightly
        cron: "0 3 * * *"
        timezone: UTC
