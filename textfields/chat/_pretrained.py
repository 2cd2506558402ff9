"""Finding a model's chat template among its files."""

from typing import Any

from .._subwords import Pretrained
from .._utils.errors import DataError, excerpt

_TEMPLATE = "chat_template.jinja"


def read_template(model: Pretrained) -> Any:
    """The default template, with the precedence that transformers gives the files."""
    template = model.config.get("chat_template")
    if (content := model.read(_TEMPLATE)) is not None:
        template = content.decode(errors="surrogateescape")
    elif template is None:
        template = model.read_json("chat_template.json").get("chat_template")
    if isinstance(template, list):
        template = {
            item.get("name"): item.get("template") for item in template if isinstance(item, dict)
        }
    template = template.get("default") if isinstance(template, dict) else template
    if template is None and _TEMPLATE in model.unseen:
        raise DataError(
            f"{excerpt(model.name)} has no chat template in the cache, and the Hub was not reached.",
            hint="Run this once online, or give a Jinja template as template=.",
        )
    if template is None:
        raise DataError(
            f"{excerpt(model.name)} has no chat template. Use the model's instruction-tuned "
            "version, or give a Jinja template as template=."
        )
    return template
