from .rllib_export import rllib_config as rllib_config
from .runner import run as run
from .tuning import tune as tune
