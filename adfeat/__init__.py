"""Stage one: from an archive of ads to a cache of features. __init__.pyi lists the public names."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
