"""MDPs and POMDPs, stacks and families of them, and their abstractions."""
