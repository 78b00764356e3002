"""Optional fast paths, applied to a network from outside. Each falls back to the network's own code."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"prediction": ["accelerated"]})
