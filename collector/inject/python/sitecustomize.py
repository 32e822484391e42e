"""Starts dprof in every Python below dprof-wrap, which puts this folder on PYTHONPATH.

It then takes the folder off sys.path and imports the sitecustomize that it was hiding. Any Python
may run this file, so it uses no syntax that an old one lacks.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))

if sys.hexversion >= 0x03080000:
    try:
        import _dprof

        _dprof.start(os.environ.get("DPROF_PYTHON", "").split(","))
    except Exception:  # Whatever went wrong, the program must run as if dprof were not there.
        pass

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
