"""Steps: named, registered callables, and the pipeline that a field makes of them."""

from . import linguistic, missing, normalizers, tokenizers, transforms  # noqa: F401  (to register them)
from .pipeline import Pipeline
from .step import Step, StepLike

__all__ = ["Pipeline", "Step", "StepLike"]
