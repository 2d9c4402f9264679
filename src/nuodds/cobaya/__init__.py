"""Plug-ins for Cobaya. A YAML file names them `nuodds.cobaya.Ordering`, `nuodds.cobaya.CAMB` and so on."""

from nuodds.cobaya.camb_wrapper import CAMB
from nuodds.cobaya.hyperparameter import Ordering
from nuodds.cobaya.likelihood import Data
from nuodds.cobaya.theory import Emulator

__all__ = ["CAMB", "Data", "Emulator", "Ordering"]
