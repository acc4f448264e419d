"""onnxcl, standing in for onnxruntime."""

from onnxcl import *  # noqa: F403
from onnxcl import get_version_string

from . import capi as capi

__version__ = get_version_string()
