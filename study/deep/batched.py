"""PPO for a group of independent agents at once, step for step as Stable-Baselines3 does it.

Each agent has its own weights, Adam moments, gradient clipping, `Member` and random stream.
"""

from collections.abc import Sequence

from study.core.streams import Purpose
from study.deep.agent import Agent, Trained
from study.deep.collector import Collector
from study.deep.config import Member, PPOConfig
from study.deep.cpu_networks import CpuNetworks
from study.deep.interface import Interface
from study.deep.rollouts import Batch
from study.deep.update import Networks


class BatchedTraining:
    """Agents in training, with everything that changes from one iteration to the next."""

    def __init__(self, config: PPOConfig, interface: Interface, members: Sequence[Member]) -> None:
        rngs = [member.rng(config, Purpose.TRAINING) for member in members]
        self.config = config
        self.members = members
        self.iteration = 0
        self.networks = _networks(config, [interface.initial_agent(config, rng) for rng in rngs])
        self.collector = Collector(config, interface, members, rngs)

    def advance(self) -> Batch:
        """Collect one rollout and learn from it. Returns the batch that was made of it."""
        collector = self.collector
        batch = collector.collect(self.networks).batch(collector.gammas, collector.gae_lambdas)
        self.iteration += 1
        step_sizes = [member.step_sizes(self.config, self.iteration) for member in self.members]
        self.networks.update(batch, step_sizes)
        return batch

    def trained(self) -> list[Trained]:
        return [
            Trained(self.networks.agent(g).with_statistics(self.collector.statistics(g)), episodes)
            for g, episodes in enumerate(self.collector.episodes)
        ]

    def close(self) -> None:
        self.collector.close()


def _networks(config: PPOConfig, agents: Sequence[Agent]) -> Networks:
    if not config.gpus_per_trial:
        return CpuNetworks(config, agents)
    from study.deep.torch_networks import TorchNetworks  # Importing torch takes seconds.

    return TorchNetworks(config, agents)
