"""PPO under partial observability.

Both trainers share `config`, `agent`, `distributions`, `environments`, `interface`, `sensor`,
`reward_scale`, `evaluation` and `trial`, none of which needs torch. The batched trainer starts at
`batched`, and needs torch only on a GPU. RLlib's needs Ray, so it is `cluster.rllib`. `checking`
tries the user's environment first. `policy` makes a trained agent usable without either trainer.

Shapes use these letters:

    G  agents in a group               D  inputs of a network
    E  environments of one agent       H  units in a hidden layer
    T  steps in a rollout              A  logits, or dimensions of a continuous action
    B  samples in a batch, T · E       N  networks or environments, of any number of agents
"""
