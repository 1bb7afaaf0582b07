from cluster.cli import launch

raise SystemExit(launch())
