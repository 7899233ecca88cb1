"""The default algorithm: how likely a person is to watch a film, times how likely they are to like it."""

from recommendare.models.algorithms.blend.model import Blend

__all__ = ["Blend"]
