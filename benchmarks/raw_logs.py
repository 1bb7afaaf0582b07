"""`recommend` on logs of raw columns, beside fitted Q iteration and d3rlpy's discrete CQL.

The peers pin versions that conflict with ours, so they are installed into the cache folder, without
their dependencies. The logs and the rivals' results are kept there too. Empty it after any change
to a world or a rival.
"""

import argparse
import json
import subprocess
import sys
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from io import StringIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from zlib import crc32

import numpy as np
import pandas as pd

import study
from benchmarks.public_simulators import HIV, Glucose
from study.experiments.offline.feature_rivals import RIVALS, Steps
from study.experiments.offline.feature_worlds import Fishery, Streaming

PEERS = (
    *("whynot==0.12.0", "simglucose==0.2.11", "d3rlpy==2.8.1"),
    # What d3rlpy imports.
    *("gym==0.26.2", "gym-notices==0.1.0", "structlog==26.1.0", "colorama==0.4.6", "tqdm==4.70.2"),
    *("dataclasses-json==0.6.7", "marshmallow==4.4.0", "typing-inspect==0.9.0"),
)
SIZES = (6000, 60_000)
CQL_UPDATES = 5000
"""About 100 passes over the smaller log, which is the only one that CQL gets."""


def cql(log, world):
    """Standardised inputs, with categories one-hot and a flag for each column that has gaps."""
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    d3rlpy.seed(0)
    logged = pd.get_dummies(log[world.columns]).astype(float)
    centre, spread = logged.mean(), logged.std().replace(0, 1)
    has_gaps = logged.isna().any().to_numpy()

    def inputs(rows):
        coded = pd.get_dummies(rows).reindex(columns=logged.columns, fill_value=0).to_numpy(float)
        scaled = ((coded - centre.to_numpy()) / spread.to_numpy()).clip(-5, 5)
        return np.hstack([np.nan_to_num(scaled), np.isnan(coded[:, has_gaps])]).astype(np.float32)

    action, labels = pd.factorize(log.action.to_numpy(), sort=True)
    ends = log.terminated.to_numpy()
    is_cut = log.episode.diff(-1).ne(0).to_numpy() & ~ends
    # Centring the rewards would change what an ending is worth.
    rewards = (log.reward / log.reward.std()).to_numpy()
    learner = d3rlpy.algos.DiscreteCQLConfig(
        gamma=world.discount, batch_size=128, learning_rate=3e-4, target_update_interval=100
    ).create()
    with redirect_stdout(StringIO()):
        learner.fit(
            d3rlpy.dataset.MDPDataset(inputs(log[world.columns]), action, rewards, ends, is_cut),
            n_steps=CQL_UPDATES,
            n_steps_per_epoch=CQL_UPDATES,
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
            show_progress=False,
        )
    return lambda rows: labels[learner.predict(inputs(rows))]


def fitted_q(method, log, world):
    return RIVALS[method](Steps(log, world.columns, world.discount))


def timed(work, *arguments, **options):
    started = process_time()
    return work(*arguments, **options), process_time() - started


def kept(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


class Case:
    """One log of a world, with about `size` rows."""

    def __init__(self, cache, name, world, size, seed):
        self.world, self.size, self.seed = world, size, seed
        self.folder = cache / name / f"{size}-{seed}"
        self.folder.mkdir(parents=True, exist_ok=True)
        ends = kept(cache / name / "values.json", lambda: [world.logged_value, world.optimal_value])
        self.logged_value, self.expert_value = ends
        path = self.folder / "log.parquet"
        if not path.exists():
            rng = np.random.default_rng([crc32(name.encode()), size, seed])
            length = len(world.log(100, rng)) / 100
            world.log(round(size / length), rng).to_parquet(path)
        self.log = pd.read_parquet(path)

    def score(self, policy, memory=1):
        gain = self.world.value(policy, memory) - self.logged_value
        return {"share": gain / (self.expert_value - self.logged_value), "gain": gain}

    def rivals(self):
        def result(learn):
            import_module("d3rlpy" if learn is cql else "lightgbm")  # Loading is not timed.
            policy, seconds = timed(learn, self.log, self.world)
            return self.score(policy) | {"cpu": seconds}

        learners = {method: partial(fitted_q, method) for method in RIVALS}
        if self.size <= SIZES[0]:
            learners["cql"] = cql
        return {
            method: kept(self.folder / f"{method}.json", partial(result, learn))
            for method, learn in learners.items()
        }

    def recommend(self, with_rules):
        """A refused log keeps the logging policy."""
        arguments = self.log, self.world.discount, self.seed
        columns = {"state": self.world.columns}
        try:
            found, seconds = timed(study.recommend_discount, *arguments, columns=columns)
        except study.InputError as error:
            print(error)
            return {"recommend": {"share": 0.0, "gain": 0.0, "verdict": "refused"}}
        said = {"verdict": found.verdict, "estimate": found.improvement}
        said |= {"at_least": found.improvement_at_least, "memory": found.memory, "cpu": seconds}
        results = {"recommend": self.score(found.policy, found.memory) | said}
        if with_rules:
            results["rules"] = self.score(found.rules, found.memory)
        return results


def summarise(table):
    for column in ("share", "cpu"):
        means = table.pivot_table(column, ["size", "world"], "method", sort=False)
        print(f"\nMean {column}\n{means.round(2).to_string()}")
        print(means.groupby("size").mean().round(2).to_string())
    if "at_least" in table:
        ours = table[table.method == "recommend"]
        better = ours.verdict == "better"
        flags = {"logs": True, "better": better, "falsely_better": better & (ours.gain <= 0)}
        flags["bound_holds"] = ours.at_least <= ours.gain
        print(f"\n{pd.DataFrame(flags).groupby(ours['size']).sum().to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["streaming", "fishery", "hiv", "glucose"]
    parser.add_argument("--cache", type=Path, help="by default, a temporary folder")
    parser.add_argument("--worlds", nargs="+", choices=names, default=names)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in rows")
    parser.add_argument("--seeds", type=int, default=3, help="logs of each world and size")
    parser.add_argument("--rules", action="store_true", help="score the plain rules too")
    parser.add_argument("--rivals-only", action="store_true", help="only fill the cache")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        compare(options, options.cache or Path(temporary))


def compare(options, cache):
    peers = cache / "peers"
    if not peers.exists():
        install = ["install", "--quiet", "--no-deps", "--target", peers, *PEERS]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    sys.path.append(str(peers))
    worlds = {"streaming": Streaming(), "fishery": Fishery()}
    worlds |= {"hiv": HIV(peers), "glucose": Glucose(peers)}
    rows = []
    for size, name, seed in product(options.sizes, options.worlds, range(options.seeds)):
        case = Case(cache, name, worlds[name], size, seed)
        results = {} if options.rivals_only else case.recommend(options.rules)
        for method, result in (results | case.rivals()).items():
            rows.append({"size": size, "world": name, "method": method} | result)
            if method in results or options.rivals_only:
                cells = (
                    f"{k} {round(v, 2) if isinstance(v, float) else v}" for k, v in result.items()
                )
                print(
                    f"{name}, {len(case.log)} rows, seed {seed}, {method}:",
                    *cells,
                    sep="  ",
                    flush=True,
                )
    summarise(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
