from .rllib_export import rllib_config as rllib_config
from .rllib_export import rllib_environment as rllib_environment
from .runner import run as run
from .tuning import tune as tune
