"""Runs inside a network namespace with no route out, and prints what a local run did there."""

import json
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import cluster
from cluster.connection import connect


def attempts():
    """The kernel counts every packet or connection that finds no route."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def listeners():
    tables = (Path(f"/proc/net/{name}") for name in ("tcp", "tcp6"))
    rows = [
        line.split()
        for table in tables
        if table.exists()
        for line in table.read_text().splitlines()[1:]
    ]
    return sorted({row[1].split(":")[0] for row in rows if row[3] == "0A"})


if __name__ == "__main__":
    cluster.run("bounds", f"{sys.argv[1]}/bare", n_mdps=5)
    with connect():
        cluster.run("observability", f"{sys.argv[1]}/sweep", n_mdps=5)
        cluster.run(
            "ppo",
            f"{sys.argv[1]}/ppo",
            n_agents=1,
            gammas=0.5,
            sigmas=0,
            total_steps=256,
            n_eval_episodes=1,
        )
        time.sleep(2)
        found = {"listeners": listeners()}
    found["attempts"] = attempts()
    with socket.socket() as control, suppress(OSError):
        control.connect(("192.0.2.1", 9))  # Reserved for documentation, and unreachable from here.
    print(json.dumps(found | {"attempts_with_control": attempts()}))
