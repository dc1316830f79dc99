"""The base of the sources that read the links' weights, as far as validation says that helps."""

import numpy as np

from dglwa.arrays import Arrays, check_floats, require
from dglwa.prediction.probe import Probe
from dglwa.prediction.sources.base import Source, Useless

_SHARPNESSES = (0.5, 1.0, 2.0)


class WeightedSource(Source, name="_weighted"):
    """A link counts its weight's rank within its relation, to the power of `sharpness`."""

    sharpness = 0.0

    def link_weights(self) -> np.ndarray:
        """For each position of `known`."""
        if not self.sharpness:
            return np.ones(len(self.known.answers), np.float32)
        return self.context.link_ranks ** np.float32(self.sharpness)

    def sharpen(self, sharpness: float) -> None:
        """A subclass drops what it had derived from the weights."""
        self.sharpness = sharpness

    def fit(self, probe: Probe) -> None:
        has_weights = self.context.has_link_weights
        if probe.is_useless(probe.gains(self.shortlists)):
            self.sharpen(float(has_weights))  # light links may be what drowns it
            if not has_weights or probe.is_useless(probe.gains(self.shortlists)):
                raise Useless
            self.sharpen(0.0)
        if has_weights:
            probe.larger.climb(self.shortlists, self.sharpen, 0.0, _SHARPNESSES)

    def state(self) -> Arrays:
        return {"sharpness": np.array([self.sharpness])}

    def load_state(self, arrays: Arrays) -> None:
        check_floats("a source's sharpness", arrays["sharpness"], 1)
        self.sharpness = float(arrays["sharpness"][0])
        require(0 <= self.sharpness <= 10, "a source's sharpness is out of range")
