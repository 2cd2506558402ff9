import pytest
from runtimes import in_node, in_tokenizers

_NODE = pytest.param(in_node, marks=pytest.mark.node, id="node")


@pytest.fixture(params=[pytest.param(in_tokenizers, id="tokenizers"), _NODE])
def runtime(request):
    return request.param
