"""The modules of the fine-tuning stage import one another in one direction only."""

from graphlib import TopologicalSorter

from senselens.files.code_hash import modules, read_module


def test_the_imports_form_no_circle():
    """`read_module` also sees the imports inside functions and under TYPE_CHECKING."""
    imports = {name: read_module(name)[1] for name in modules() if ".stages.finetune." in name}
    order = [name.rpartition(".")[2] for name in TopologicalSorter(imports).static_order()]
    assert order.index("checkpoint") < order.index("train") < order.index("fine_tune")
